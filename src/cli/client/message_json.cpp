#include "cli/client/message_json.h"

#include <algorithm>
#include <array>

namespace hearth::cli {
namespace {

// In the order of chat::Role.
constexpr std::array<std::string_view, 3> kRoles = {"system", "user", "assistant"};

models::Json content_json(const chat::Message& message) {
  if (message.image_urls.empty()) return message.content;
  models::Json parts = models::Json::array();
  for (const std::string& url : message.image_urls)
    parts.push_back({{"type", "image_url"}, {"image_url", {{"url", url}}}});
  parts.push_back({{"type", "text"}, {"text", message.content}});
  return parts;
}

// False unless it is as content_json() writes it.
bool read_message_content(const models::Json& content, chat::Message& message) {
  const bool has_parts = content.is_array() && !content.empty();
  const models::Json& text = has_parts ? models::member(content.back(), "text") : content;
  message.content = models::text_of(text);
  for (size_t i = 0; has_parts && i + 1 < content.size(); ++i) {
    message.image_urls.push_back(models::text_of(models::member(models::member(content[i], "image_url"), "url")));
  }
  return text.is_string() && std::ranges::count(message.image_urls, "") == 0;
}

}  // namespace

models::Json messages_json(std::span<const chat::Message> messages) {
  models::Json list = models::Json::array();
  for (const chat::Message& message : messages) {
    list.push_back({{"role", kRoles.at(static_cast<size_t>(message.role))}, {"content", content_json(message)}});
    if (message.reasoning) list.back()["reasoning_content"] = *message.reasoning;
  }
  return list;
}

Result<std::vector<chat::Message>> read_messages(const models::Json& list) {
  if (!list.is_array()) return fail("it has no list of messages");
  std::vector<chat::Message> messages;
  for (const models::Json& item : list) {
    const auto role = std::ranges::find(kRoles, models::text_of(models::member(item, "role")));
    const models::Json& reasoning = models::member(item, "reasoning_content");
    chat::Message message;
    if (role == kRoles.end() || !read_message_content(models::member(item, "content"), message) ||
        !(reasoning.is_null() || reasoning.is_string())) {
      return fail("messages[{}] is not a message of text", messages.size());
    }
    message.role = static_cast<chat::Role>(role - kRoles.begin());
    messages.push_back(std::move(message));
    if (reasoning.is_string()) messages.back().reasoning = models::text_of(reasoning);
  }
  return messages;
}

}  // namespace hearth::cli
