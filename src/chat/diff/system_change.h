// How one version of the system messages differs from another. Safe from any thread.
#pragma once

#include <span>
#include <unordered_set>

#include "chat/diff/text_change.h"

namespace hearth::chat {

// A list that a program has written afresh, as in listings.h.
struct ListingChange {
  std::string heading;
  std::vector<std::string> entries;  // all that it now has, or else those that it has gained
  bool is_whole = true;
};

struct SystemChange {
  TextChange prose;  // a line of it counts as updated only if no secret can be among what changed
  std::vector<ListingChange> listings;
  size_t entries = 0;  // of those listings, that came or went
  size_t entry_bytes = 0;
};

// Both have the same number of messages.
SystemChange compare_system(std::span<const std::string> before, std::span<const std::string> now);

// Says for each line of some system messages which of its values may change without a secret being replaced.
// The messages must outlive it.
class HarmlessIds {
 public:
  explicit HarmlessIds(std::span<const std::string> system);

  Ids in(std::string_view line) const { return among_secrets_.contains(line) ? Ids::dates : Ids::labelled; }

 private:
  std::unordered_set<std::string_view> among_secrets_;  // the lines under a heading such as "Credentials:"
};

}  // namespace hearth::chat
