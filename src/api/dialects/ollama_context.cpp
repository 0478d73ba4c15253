#include "api/dialects/ollama_context.h"

#include <nlohmann/json.hpp>

#include "chat/exact_json.h"

namespace hearth::api {
namespace {

// About a token's worth, since some apps show the list's length as that of the conversation.
constexpr size_t kBytesInNumber = 3;

}  // namespace

Json pack_context(std::span<const chat::Message> messages) {
  Json list = Json::array();
  for (const chat::Message& message : messages) list.push_back({static_cast<int>(message.role), message.content});
  std::string text = chat::compact_json(list);
  text.append((kBytesInNumber - text.size() % kBytesInNumber) % kBytesInNumber, ' ');
  Json numbers = Json::array();
  for (size_t at = 0; at < text.size(); at += kBytesInNumber) {
    uint32_t number = 0;
    for (const unsigned char byte : text.substr(at, kBytesInNumber)) number = number << 8 | byte;
    numbers.push_back(number);
  }
  return numbers;
}

std::vector<chat::Message> unpack_context(const Field& context) {
  std::string text;
  for (const Field& item : context.items()) {
    const int64_t number = item.required().integer(0).value_or(0);
    for (size_t left = kBytesInNumber; left-- > 0;) text += static_cast<char>(number >> (8 * left));
  }
  std::vector<chat::Message> messages;
  if (text.empty()) return messages;
  const Json list = chat::parse_json(text);
  const auto is_message = [](const Json& one) {
    return one.is_array() && one.size() == 2 && one[0].is_number_unsigned() &&
           one[0] <= static_cast<int>(chat::Role::assistant) && one[1].is_string();
  };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_message)) {
    context.reject("is not one that Hearth gave; send that of its last response whole, or none to start anew");
    return messages;
  }
  for (const Json& one : list)
    messages.push_back({.role = one[0].get<chat::Role>(), .content = one[1], .place = "context"});
  return messages;
}

}  // namespace hearth::api
