#include "cli/client/message_json.h"

#include <algorithm>
#include <array>

namespace hearth::cli {
namespace {

// In the order of chat::Role.
constexpr std::array<std::string_view, 3> kRoles = {"system", "user", "assistant"};

}  // namespace

models::Json messages_json(std::span<const chat::Message> messages) {
  models::Json list = models::Json::array();
  for (const chat::Message& message : messages) {
    list.push_back({{"role", kRoles.at(static_cast<size_t>(message.role))}, {"content", message.content}});
    if (message.reasoning) list.back()["reasoning_content"] = *message.reasoning;
  }
  return list;
}

Result<std::vector<chat::Message>> read_messages(const models::Json& list) {
  if (!list.is_array()) return fail("it has no list of messages");
  std::vector<chat::Message> messages;
  for (const models::Json& item : list) {
    const auto role = std::ranges::find(kRoles, models::text_of(models::member(item, "role")));
    const models::Json& content = models::member(item, "content");
    const models::Json& reasoning = models::member(item, "reasoning_content");
    if (role == kRoles.end() || !content.is_string() || !(reasoning.is_null() || reasoning.is_string())) {
      return fail("messages[{}] is not a message of text", messages.size());
    }
    messages.push_back({static_cast<chat::Role>(role - kRoles.begin()), models::text_of(content)});
    if (reasoning.is_string()) messages.back().reasoning = models::text_of(reasoning);
  }
  return messages;
}

}  // namespace hearth::cli
