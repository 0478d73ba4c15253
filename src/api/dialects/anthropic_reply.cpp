#include <nlohmann/json.hpp>

#include "api/dialects/anthropic.h"
#include "api/json/status.h"
#include "base/hash.h"
#include "chat/exact_json.h"

namespace hearth::api {
namespace {

using chat::Delta;
using scheduler::Ending;

std::string event(const char* type, const Json& fields = Json::object()) {
  Json data = {{"type", type}};
  data.update(fields);
  return sse(data, type);
}

// The three input fields add up to the prompt.
Json usage_json(const explain::Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", usage.cached_tokens},
          {"output_tokens", usage.completion_tokens}};
}

class AnthropicResponder final : public Responder {
 public:
  AnthropicResponder(const std::string& id, std::string model, bool thinking, bool prefill_only)
      : thinking_(thinking),
        prefill_only_(prefill_only),
        message_{{"id", "msg_" + id},         {"type", "message"},        {"role", "assistant"},
                 {"model", std::move(model)}, {"content", Json::array()}, {"stop_reason", nullptr},
                 {"stop_sequence", nullptr}} {}

  std::string id() const override { return message_["id"]; }

  // How much is cached is not known yet. The last delta says.
  std::string open(size_t prompt_tokens) override {
    message_["usage"] = usage_json({.prompt_tokens = prompt_tokens});
    return event("message_start", {{"message", message_}});
  }

  // Pings alone do not hold Claude Code for ever, so an empty delta goes with each.
  std::string keep_alive() override {
    const Delta::Kind first = thinking_ ? Delta::Kind::reasoning : Delta::Kind::content;
    return event("ping") + on({open_.value_or(first), ""});
  }

  std::string on_event(const scheduler::Event& one, size_t /*choice*/) override {
    if (const auto* delta = std::get_if<Delta>(&one)) return on(*delta);
    const auto* finished = std::get_if<scheduler::Finished>(&one);
    return finished != nullptr ? finish(*finished) : "";
  }

  Json whole() override { return message_; }

 private:
  std::string on(const Delta& delta) {
    std::string out;
    if (delta.kind == Delta::Kind::call) {
      out = start(
          Delta::Kind::arguments,
          {{"type", "tool_use"}, {"id", "toolu_" + delta.call_id}, {"name", delta.text}, {"input", Json::object()}});
      has_calls_ = true;
      return out;
    }
    if (open_ != delta.kind) {
      out = start(delta.kind, delta.kind == Delta::Kind::content
                                  ? Json{{"type", "text"}, {"text", ""}}
                                  : Json{{"type", "thinking"}, {"thinking", ""}, {"signature", ""}});
    }
    text_ += delta.text;
    if (delta.kind == Delta::Kind::arguments) return out + add("input_json_delta", "partial_json", delta.text);
    return out + (delta.kind == Delta::Kind::content ? add("text_delta", "text", delta.text)
                                                     : add("thinking_delta", "thinking", delta.text));
  }

  size_t index() const { return message_["content"].size() - 1; }

  std::string add(const char* type, const char* field, const std::string& text) const {
    return event("content_block_delta", {{"index", index()}, {"delta", {{"type", type}, {field, text}}}});
  }

  std::string start(Delta::Kind kind, const Json& block) {
    const std::string out = stop();
    open_ = kind;
    message_["content"].push_back(block);
    return out + event("content_block_start", {{"index", index()}, {"content_block", block}});
  }

  std::string stop() {
    if (!open_) return "";
    std::string out;
    Json& block = message_["content"].back();
    if (open_ == Delta::Kind::content) {
      block["text"] = text_;
    } else if (open_ == Delta::Kind::reasoning) {
      // Clients drop a thinking block that has no signature. Hearth does not check it.
      block["thinking"] = text_;
      block["signature"] = Hasher().add(text_).digest().hex();
      out = add("signature_delta", "signature", block["signature"]);
    } else if (Json input = chat::parse_arguments(text_); input.is_object()) {
      block["input"] = std::move(input);
    }
    text_.clear();
    open_.reset();
    return out + event("content_block_stop", {{"index", index()}});
  }

  std::string finish(const scheduler::Finished& finished) {
    if (finished.broken()) {
      message_ = anthropic_error(finished.ending == Ending::failed ? 500 : 503, {.message = finished.detail});
      return sse(message_, "error");
    }
    // A client would run a call whose block is closed, so one that was cut off stays open, and is not in the message.
    if (finished.ending == Ending::length && open_ == Delta::Kind::arguments && !chat::parse_json(text_).is_object()) {
      message_["content"].erase(index());
      open_.reset();
    }
    const std::string out = stop();
    Json delta = {{"stop_reason", has_calls_ ? "tool_use" : "end_turn"}, {"stop_sequence", nullptr}};
    if (finished.ending == Ending::length || prefill_only_) delta["stop_reason"] = "max_tokens";
    if (finished.ending == Ending::stop_string)
      delta = {{"stop_reason", "stop_sequence"}, {"stop_sequence", finished.detail}};
    message_.update(delta);
    message_["usage"] = usage_json(finished.usage);
    const Json report = message_["hearth"] = report_json(finished.report);
    return out + event("message_delta", {{"delta", delta}, {"usage", message_["usage"]}, {"hearth", report}}) +
           event("message_stop");
  }

  const bool thinking_;
  const bool prefill_only_;
  Json message_;
  std::optional<Delta::Kind> open_;  // what the last block takes
  std::string text_;
  bool has_calls_ = false;
};

}  // namespace

Json anthropic_error(int status, const Refusal& refusal) {
  const char* type = status == 503 ? "overloaded_error" : status >= 500 ? "api_error" : "invalid_request_error";
  if (status == 401) type = "authentication_error";
  if (status == 403) type = "permission_error";
  if (status == 404) type = "not_found_error";
  if (status == 413) type = "request_too_large";
  if (status == 429) type = "rate_limit_error";
  // Claude Code compacts when it reads exactly this.
  const std::string message =
      refusal.kind == Refusal::Kind::too_long && refusal.message.empty()
          ? fmt::format("prompt is too long: {} tokens > {} maximum", refusal.prompt_tokens, refusal.context_tokens - 1)
          : refusal.message;
  return {{"type", "error"}, {"error", {{"type", type}, {"message", message}}}};
}

std::unique_ptr<Responder> make_anthropic_responder(const std::string& id, std::string model, bool thinking,
                                                    bool prefill_only) {
  return std::make_unique<AnthropicResponder>(id, std::move(model), thinking, prefill_only);
}

}  // namespace hearth::api
