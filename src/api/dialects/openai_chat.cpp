#include "api/dialects/openai_chat.h"

#include <nlohmann/json.hpp>

#include "api/dialects/common_fields.h"
#include "api/json/status.h"
#include "base/clock.h"

namespace hearth::api {
namespace {

using chat::Delta;
using scheduler::Ending;

chat::Message read_message(const Field& field, size_t index) {
  chat::Message message{.role = read_role(field.required()["role"]),
                        .content = read_content(field["content"]),
                        .place = place_of("messages", index)};
  if (message.role == chat::Role::tool) message.call_id = json_text(field["tool_call_id"]);
  if (message.role != chat::Role::assistant) return message;

  message.reasoning = field.either("reasoning_content", "reasoning").string();
  for (const Field& call : field["tool_calls"].items()) {
    const Field function = call["function"].required();
    message.calls.push_back(
        {std::string(function["name"].required().text()), json_text(function["arguments"]), json_text(call["id"])});
  }
  return message;
}

chat::Tool read_tool(const Field& field, size_t index) {
  const Field function = field.required()["function"].required();
  const Field parameters = function["parameters"];
  if (parameters && !parameters.is_object()) parameters.reject("must be an object");
  return {read_name(function["name"]), field ? chat::python_json(field.json()) : "",
          parameters ? parameters.json().dump() : "{}", place_of("tools", index)};
}

Json chance_json(const scheduler::TokenChance& chance) {
  // JSON has no infinity.
  return {{"token", chance.bytes},
          {"logprob", std::max(chance.logprob, -9999.0F)},
          {"bytes", std::vector<uint8_t>(chance.bytes.begin(), chance.bytes.end())}};
}

class ChatResponder final : public Responder {
 public:
  ChatResponder(std::string model, bool logprobs, bool usage_chunk)
      : model_(std::move(model)), with_logprobs_(logprobs), usage_chunk_(usage_chunk) {}

  std::string id() const override { return id_; }
  std::string open(size_t /*prompt_tokens*/) override { return chunk({{"role", "assistant"}, {"content", ""}}); }
  std::string keep_alive() override { return chunk(Json::object()); }
  std::string on_event(const scheduler::Event& event) override {
    return std::visit([this](const auto& one) { return on(one); }, event);
  }

  Json whole() override {
    if (auto failure = openai_failure(finished_)) return *failure;
    const bool only_calls = message_.content.empty() && !message_.calls.empty();
    Json message = {{"role", "assistant"}, {"content", only_calls ? Json() : Json(message_.content)}};
    if (message_.reasoning) message["reasoning_content"] = *message_.reasoning;
    for (size_t i = 0; i < message_.calls.size(); ++i) message["tool_calls"].push_back(call_json(i));
    Json body = envelope("chat.completion");
    body["choices"].push_back({{"index", 0},
                               {"message", message},
                               {"logprobs", with_logprobs_ ? Json{{"content", logprobs_}} : Json()},
                               {"finish_reason", finish_reason()}});
    body["usage"] = openai_usage(finished_.usage);
    body["hearth"] = report_json(finished_.report);
    return body;
  }

 private:
  std::string on(const Delta& delta) {
    chat::apply(delta, message_);
    if (delta.kind == Delta::Kind::reasoning) return chunk({{"reasoning_content", delta.text}});
    if (delta.kind == Delta::Kind::content) return chunk({{"content", delta.text}});
    Json call = {{"index", message_.calls.size() - 1}};
    if (delta.kind == Delta::Kind::call) {
      call.update(call_json(message_.calls.size() - 1));
    } else {
      call["function"] = {{"arguments", delta.text}};
    }
    return chunk({{"tool_calls", Json::array({call})}});
  }

  // They go out with the next chunk.
  std::string on(const scheduler::Logprobs& logprobs) {
    Json entry = chance_json(logprobs.chosen);
    entry["top_logprobs"] = Json::array();
    for (const auto& chance : logprobs.top) entry["top_logprobs"].push_back(chance_json(chance));
    logprobs_.push_back(std::move(entry));
    return "";
  }

  std::string on(const scheduler::Finished& finished) {
    finished_ = finished;
    if (const auto failure = openai_failure(finished)) return sse(*failure);
    std::string out = chunk(Json::object(), finish_reason());
    if (usage_chunk_) {
      Json last = envelope("chat.completion.chunk");
      last["usage"] = openai_usage(finished.usage);
      out += sse(last);
    }
    return out + "data: [DONE]\n\n";
  }

  Json envelope(const char* object) const {
    return {{"id", id_}, {"object", object}, {"created", created_}, {"model", model_}, {"choices", Json::array()}};
  }

  std::string chunk(const Json& delta, const char* finish_reason = nullptr) {
    Json logprobs;
    while (logprobs_sent_ < logprobs_.size()) logprobs["content"].push_back(logprobs_[logprobs_sent_++]);
    Json body = envelope("chat.completion.chunk");
    body["choices"].push_back({{"index", 0},
                               {"delta", delta},
                               {"logprobs", logprobs},
                               {"finish_reason", finish_reason != nullptr ? Json(finish_reason) : Json()}});
    if (finish_reason != nullptr) body["hearth"] = report_json(finished_.report);
    return sse(body);
  }

  Json call_json(size_t index) const {
    const chat::ToolCall& call = message_.calls[index];
    return {{"id", "call_" + call.id},
            {"type", "function"},
            {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
  }

  const char* finish_reason() const {
    if (finished_.ending == Ending::length) return "length";
    return message_.calls.empty() ? "stop" : "tool_calls";
  }

  const std::string id_ = random_id("chatcmpl-");
  const UnixTime created_ = unix_now();
  const std::string model_;
  const bool with_logprobs_;
  const bool usage_chunk_;
  chat::Message message_;
  Json logprobs_ = Json::array();
  size_t logprobs_sent_ = 0;
  scheduler::Finished finished_;
};

}  // namespace

Call OpenAiChat::read(const Field& body, const Settings& settings) {
  scheduler::Request request;
  chat::Conversation& conversation = request.conversation;
  for (const Field& message : body["messages"].required().items())
    conversation.messages.push_back(read_message(message, conversation.messages.size()));
  if (conversation.messages.empty()) body["messages"].reject("must not be empty");
  for (const Field& tool : tools_of(body["tools"]))
    conversation.tools.push_back(read_tool(tool, conversation.tools.size()));

  read_effort(body["reasoning_effort"], request);
  read_options(body, settings.defaults, request);
  request.max_tokens = read_max_tokens(body.either("max_completion_tokens", "max_tokens"), settings.defaults);
  request.stop = read_stop(body["stop"]);
  read_one_choice(body["n"]);
  read_openai_tool_choice(body, request.rules);
  read_format(body["response_format"], body["response_format"]["json_schema"]["schema"], request);
  const auto top = body["top_logprobs"].integer(0, 20);
  if (body["logprobs"].boolean().value_or(false)) {
    request.logprobs = top.value_or(0);
  } else if (top.value_or(0) > 0) {
    body["top_logprobs"].reject("needs logprobs to be true");
  }

  auto responder = std::make_unique<ChatResponder>(read_model(body, settings), request.logprobs.has_value(),
                                                   body["stream_options"]["include_usage"].boolean().value_or(false));
  return {std::move(request), std::move(responder)};
}

}  // namespace hearth::api
