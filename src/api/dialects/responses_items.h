// The items of stored responses, and how one is found by its id. For the request's thread.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/hash.h"

namespace hearth::api {

// Where the items of stored responses are kept, as JSON text.
struct Transcripts {
  std::function<void(const std::string& id, const std::vector<std::string>& items, const Hash& conversation)> keep;
  std::function<std::optional<std::vector<std::string>>(const std::string& id)> find;
};

inline constexpr std::string_view kResponsePrefix = "resp_";

// It holds the id of the item's response, so that no index is needed.
std::string item_id(std::string_view prefix, std::string_view response_id, size_t output_index);

class StoredItems {
 public:
  explicit StoredItems(const Transcripts& transcripts) : transcripts_(transcripts) {}

  // Null if there is none. A response's transcript has the earlier items too, so ask for the latest first.
  const std::string* find(std::string_view id);

 private:
  const Transcripts& transcripts_;
  std::set<std::string> responses_;  // that have been read
  std::map<std::string, std::string, std::less<>> items_;
};

}  // namespace hearth::api
