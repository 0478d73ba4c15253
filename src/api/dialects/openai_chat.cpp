#include "api/dialects/openai_chat.h"

#include <nlohmann/json.hpp>
#include <set>

#include "api/dialects/attachments.h"
#include "api/dialects/common_fields.h"
#include "api/dialects/openai_choices.h"
#include "chat/exact_json.h"

namespace hearth::api {
namespace {

using chat::Delta;
using scheduler::Ending;

chat::ToolCall read_call(const Field& call) {
  const Field custom = call.required()["custom"];
  const Field function = custom ? custom : call["function"].required();
  return {std::string(function["name"].required().text()),
          custom ? custom_arguments(custom["input"].text()) : json_text(function["arguments"]), json_text(call["id"])};
}

chat::Message read_message(const Field& field, size_t index) {
  const chat::Role role = read_role(field.required()["role"]);
  field.attachments().place = place_of("messages", index);
  // A reply in parts is one text that the client has cut up.
  chat::Message message{.role = role,
                        .content = read_content(field["content"], role == chat::Role::assistant ? "" : "\n"),
                        .place = field.attachments().place};
  if (role == chat::Role::tool) message.call_id = json_text(field["tool_call_id"]);
  if (role != chat::Role::assistant) return message;

  message.reasoning = field.either("reasoning_content", "reasoning").string();
  for (const Field& call : field["tool_calls"].items()) message.calls.push_back(read_call(call));
  if (const Field call = field["function_call"]; call && message.calls.empty()) {
    message.calls.push_back({std::string(call["name"].required().text()), json_text(call["arguments"])});
  }
  if (message.content.empty()) message.content = field["refusal"].text();
  if (const Field audio = field["audio"]) message.content += omit(audio, "attachment", "its data was not sent");
  return message;
}

chat::Tool read_tool(const Field& field, size_t index) {
  if (const Field custom = field.required()["custom"]) {
    return make_custom_tool(read_name(custom["name"]), std::string(custom["description"].text()),
                            custom["format"]["grammar"]["definition"].text(), place_of("tools", index));
  }
  const Field function = field["function"].required();
  const Field parameters = function["parameters"];
  if (parameters && !parameters.is_object()) parameters.reject("must be an object");
  return {read_name(function["name"]), field ? chat::python_json(field.json()) : "",
          parameters ? chat::compact_json(parameters.json()) : "{}", place_of("tools", index),
          function["strict"].boolean().value_or(false)};
}

class ChatChoice final : public ChoiceWriter {
 public:
  ChatChoice(bool logprobs, std::set<std::string> custom_tools)
      : with_logprobs_(logprobs), custom_tools_(std::move(custom_tools)) {}

  Json opening() override { return chunk({{"role", "assistant"}, {"content", ""}}); }
  Json keep_alive() override { return chunk(Json::object()); }

  std::vector<Json> on_delta(const Delta& delta) override {
    std::vector<Json> chunks = delta.kind == Delta::Kind::arguments ? std::vector<Json>() : end_custom_call();
    chat::apply(delta, message_);
    if (delta.kind == Delta::Kind::reasoning || delta.kind == Delta::Kind::content) {
      chunks.push_back(chunk({{delta.kind == Delta::Kind::content ? "content" : "reasoning_content", delta.text}}));
    } else if (custom_tools_.contains(message_.calls.back().name)) {
      custom_open_ = true;
    } else if (delta.kind == Delta::Kind::call) {
      chunks.push_back(call_chunk(call_json(message_.calls.back())));
    } else {
      chunks.push_back(call_chunk({{"function", {{"arguments", delta.text}}}}));
    }
    return chunks;
  }

  void on_logprobs(const scheduler::Logprobs& logprobs) override { logprobs_.push_back(logprobs_json(logprobs)); }

  std::vector<Json> closing(Ending ending) override {
    std::vector<Json> chunks = is_cut_in_call(ending) ? std::vector<Json>() : end_custom_call();
    chunks.emplace_back(chunk(Json::object()))["finish_reason"] = finish_reason(ending);
    return chunks;
  }

  Json whole(Ending ending) override {
    if (is_cut_in_call(ending)) message_.calls.pop_back();
    const bool only_calls = message_.content.empty() && !message_.calls.empty();
    Json message = {{"role", "assistant"}, {"content", only_calls ? Json() : Json(message_.content)}};
    if (message_.reasoning) message["reasoning_content"] = *message_.reasoning;
    for (const chat::ToolCall& call : message_.calls) message["tool_calls"].push_back(call_json(call));
    return {{"message", message},
            {"logprobs", with_logprobs_ ? Json{{"content", logprobs_}} : Json()},
            {"finish_reason", finish_reason(ending)}};
  }

 private:
  // Such a call is left out, where it has not been sent already.
  bool is_cut_in_call(Ending ending) const {
    return ending == Ending::length && !message_.calls.empty() &&
           !chat::parse_json(message_.calls.back().arguments).is_object();
  }

  // Its input is known only from the whole of its arguments.
  std::vector<Json> end_custom_call() {
    std::vector<Json> chunks;
    if (std::exchange(custom_open_, false)) chunks.push_back(call_chunk(call_json(message_.calls.back())));
    return chunks;
  }

  Json chunk(const Json& delta) {
    Json logprobs;
    while (logprobs_sent_ < logprobs_.size()) logprobs["content"].push_back(logprobs_[logprobs_sent_++]);
    return {{"delta", delta}, {"logprobs", logprobs}, {"finish_reason", nullptr}};
  }

  Json call_chunk(const Json& fields) {
    Json call = {{"index", message_.calls.size() - 1}};
    call.update(fields);
    return chunk({{"tool_calls", Json::array({call})}});
  }

  Json call_json(const chat::ToolCall& call) const {
    const bool custom = custom_tools_.contains(call.name);
    const char* type = custom ? "custom" : "function";
    return {{"id", "call_" + call.id},
            {"type", type},
            {type,
             {{"name", call.name},
              {custom ? "input" : "arguments", custom ? custom_input(call.arguments) : call.arguments}}}};
  }

  const char* finish_reason(Ending ending) const {
    return ending == Ending::length ? "length" : message_.calls.empty() ? "stop" : "tool_calls";
  }

  const bool with_logprobs_;
  const std::set<std::string> custom_tools_;
  chat::Message message_;
  bool custom_open_ = false;
  Json logprobs_ = Json::array();
  size_t logprobs_sent_ = 0;
};

}  // namespace

Call OpenAiChat::read(const Field& body, const Settings& settings) {
  scheduler::Request request;
  chat::Conversation& conversation = request.conversation;
  for (const Field& message : body["messages"].required().items())
    conversation.messages.push_back(read_message(message, conversation.messages.size()));
  if (conversation.messages.empty()) body["messages"].reject("must not be empty");
  std::set<std::string> custom_tools;
  for (const Field& tool : tools_of(body["tools"])) {
    conversation.tools.push_back(read_tool(tool, conversation.tools.size()));
    if (tool["custom"]) custom_tools.insert(conversation.tools.back().name);
  }
  if (body["functions"] && !body["functions"].json().empty()) {
    body.attachments().omitted.add({"tool", "this server reads `tools`, and not the older `functions`", "functions"});
  }

  read_effort(body["reasoning_effort"], request);
  read_options(body, settings.defaults, request);
  request.max_tokens = read_max_tokens(body.either("max_completion_tokens", "max_tokens"), settings.defaults);
  request.stop = read_stop(body["stop"]);
  if (body["continue_final_message"].boolean().value_or(false) && !continue_last_reply(conversation)) {
    body["continue_final_message"].reject("needs a last message from the assistant, with text and no tool calls");
  }
  read_openai_tool_choice(body, request.rules);
  read_format(body["response_format"], body["response_format"]["json_schema"], request);
  const auto top = body["top_logprobs"].integer(0, 20);
  if (body["logprobs"].boolean().value_or(false)) {
    request.logprobs = top.value_or(0);
  } else if (top.value_or(0) > 0) {
    body["top_logprobs"].reject("needs logprobs to be true");
  }

  const bool logprobs = request.logprobs.has_value();
  return call_with_choices(std::move(request), body, settings,
                           {"chatcmpl-", "chat.completion", "chat.completion.chunk", false},
                           [&] { return std::make_unique<ChatChoice>(logprobs, custom_tools); });
}

}  // namespace hearth::api
