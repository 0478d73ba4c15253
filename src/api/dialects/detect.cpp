#include "api/dialects/detect.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace hearth::api {
namespace {

using chat::Json;
using Names = std::initializer_list<const char*>;

const Json& member(const Json& object, const char* key) {
  static const Json kAbsent;
  const auto found = object.find(key);
  return found == object.end() ? kAbsent : *found;
}

bool has(const Json& object, Names keys) {
  return std::ranges::any_of(keys, [&](const char* key) { return !member(object, key).is_null(); });
}

bool is_one_of(const Json& value, Names names) {
  return value.is_string() && std::ranges::count(names, value.get_ref<const std::string&>()) > 0;
}

bool any_item(const Json& list, bool (*holds)(const Json&)) {
  return list.is_array() && std::any_of(list.begin(), list.end(), holds);
}

bool is_chat_message(const Json& message) {
  return is_one_of(member(message, "role"), {"tool", "developer", "function"}) ||
         has(message, {"tool_calls", "reasoning_content", "reasoning"});
}

bool is_anthropic_message(const Json& message) {
  return any_item(member(message, "content"), [](const Json& block) {
    return is_one_of(member(block, "type"),
                     {"tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document"});
  });
}

}  // namespace

Api detect_api(const Json& body, bool anthropic_client) {
  const bool ollama_client = has(body, {"options", "think", "keep_alive"});
  if (!has(body, {"messages"})) {
    if (has(body, {"input_prefix", "input_suffix"})) return Api::infill;
    if (has(body, {"input", "instructions", "previous_response_id"})) return Api::responses;
    if (has(body, {"prompt"})) return ollama_client ? Api::ollama_generate : Api::completions;
  }
  if (ollama_client) return Api::ollama_chat;
  // Chat comes first, since some of its clients send Anthropic's `thinking` as well.
  const Json& tools = member(body, "tools");
  const Json& messages = member(body, "messages");
  if (has(body, {"max_completion_tokens", "stream_options", "response_format", "reasoning_effort"}) ||
      any_item(tools, [](const Json& tool) { return has(tool, {"function"}); }) || any_item(messages, is_chat_message))
    return Api::chat;
  if (anthropic_client || has(body, {"system", "stop_sequences", "thinking", "output_config"}) ||
      any_item(tools, [](const Json& tool) { return has(tool, {"input_schema"}); }) ||
      any_item(messages, is_anthropic_message))
    return Api::messages;
  return Api::chat;
}

}  // namespace hearth::api
