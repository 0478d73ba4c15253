#include "api/dialects/responses_items.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "chat/json_text.h"

namespace hearth::api {
namespace {

constexpr size_t kIndexDigits = 4;

}  // namespace

std::string item_id(std::string_view prefix, std::string_view response_id, size_t output_index) {
  return fmt::format("{}{}{:0{}x}", prefix, response_id.substr(kResponsePrefix.size()), output_index, kIndexDigits);
}

const std::string* StoredItems::find(std::string_view id) {
  const std::string_view digits = id.substr(id.rfind('_') + 1);
  const std::string response = fmt::format("{}{}", kResponsePrefix, digits.substr(0, digits.size() - kIndexDigits));
  if (!items_.contains(id) && responses_.insert(response).second) {
    for (std::string& text : transcripts_.find(response).value_or(std::vector<std::string>())) {
      const chat::Json item = chat::parse_json(text);
      if (item.contains("id") && item["id"].is_string()) items_.emplace(item["id"], std::move(text));
    }
  }
  const auto found = items_.find(id);
  return found == items_.end() ? nullptr : &found->second;
}

}  // namespace hearth::api
