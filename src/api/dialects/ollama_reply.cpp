#include <cmath>
#include <nlohmann/json.hpp>

#include "api/dialects/ollama.h"
#include "api/dialects/ollama_context.h"
#include "api/dialects/openai_common.h"
#include "api/json/status.h"
#include "chat/exact_json.h"

namespace hearth::api {
namespace {

using chat::Delta;
using scheduler::Ending;

int64_t nanoseconds(double seconds) { return std::llround(seconds * 1e9); }

class OllamaResponder final : public Responder {
 public:
  explicit OllamaResponder(OllamaReply reply) : reply_(std::move(reply)) {}

  std::string id() const override { return "ollama-" + reply_.id; }
  std::string open(size_t /*prompt_tokens*/) override { return ""; }
  std::string keep_alive() override { return line(chunk({})); }

  std::string on_event(const scheduler::Event& event, size_t /*choice*/) override {
    if (const auto* finished = std::get_if<scheduler::Finished>(&event)) return finish(*finished);
    if (const auto* logprobs = std::get_if<scheduler::Logprobs>(&event)) {
      logprobs_.push_back(logprobs_json(*logprobs));
      return "";
    }
    const auto& delta = std::get<Delta>(event);
    // A call goes out whole, once something else follows it.
    std::string out = delta.kind == Delta::Kind::arguments ? "" : send_calls();
    chat::apply(delta, message_);
    if (delta.kind == Delta::Kind::content) out += line(chunk({.content = delta.text}));
    if (delta.kind == Delta::Kind::reasoning) out += line(chunk({.reasoning = delta.text}));
    return out;
  }

  Json whole() override {
    if (ending_.contains("error")) return ending_;
    calls_sent_ = logprobs_sent_ = 0;
    Json body = chunk(message_);
    body.update(ending_);
    return body;
  }

 private:
  static std::string line(const Json& json) { return dump(json) + '\n'; }

  // With the log-probabilities that have not been sent.
  Json chunk(const chat::Message& part) {
    Json body = {{"model", reply_.model}, {"created_at", iso_time(unix_now())}};
    Json& texts = reply_.is_chat ? body["message"] = {{"role", "assistant"}} : body;
    texts[reply_.is_chat ? "content" : "response"] = part.content;
    if (part.reasoning) texts["thinking"] = *part.reasoning;
    for (const chat::ToolCall& call : part.calls) {
      const Json function = {
          {"index", calls_sent_++}, {"name", call.name}, {"arguments", chat::parse_arguments(call.arguments)}};
      texts["tool_calls"].push_back({{"id", "call_" + call.id}, {"function", function}});
    }
    body["done"] = false;
    while (logprobs_sent_ < logprobs_.size()) body["logprobs"].push_back(logprobs_[logprobs_sent_++]);
    return body;
  }

  std::string send_calls() {
    if (calls_sent_ == message_.calls.size()) return "";
    // This API has no place for a call that broke off.
    if (chat::parse_arguments(message_.calls.back().arguments).is_object())
      return line(chunk({.calls = {message_.calls.back()}}));
    message_.calls.pop_back();
    return "";
  }

  std::string finish(const scheduler::Finished& finished) {
    if (finished.broken()) return line(ending_ = {{"error", finished.detail}});
    const std::string calls = send_calls();
    const explain::RequestReport& report = finished.report;
    ending_ = {{"done", true},
               {"done_reason", finished.ending == Ending::length ? "length" : "stop"},
               {"total_duration", nanoseconds(report.first_token_seconds + report.decode_seconds)},
               {"load_duration", nanoseconds(report.restore_seconds)},
               {"prompt_eval_count", finished.usage.prompt_tokens},
               {"prompt_eval_duration", nanoseconds(report.prefill_seconds)},
               {"eval_count", finished.usage.completion_tokens},
               {"eval_duration", nanoseconds(report.decode_seconds)},
               {"hearth", report_json(report)}};
    if (reply_.context) {
      reply_.context->push_back({.role = chat::Role::assistant, .content = message_.content});
      ending_["context"] = pack_context(*reply_.context);
    }
    Json last = chunk({});
    last.update(ending_);
    return calls + line(last);
  }

  OllamaReply reply_;
  chat::Message message_;
  size_t calls_sent_ = 0;
  Json logprobs_ = Json::array();
  size_t logprobs_sent_ = 0;
  Json ending_ = {{"done", true}, {"done_reason", "load"}};  // as it stays where there is nothing to reply to
};

}  // namespace

Json OllamaDialect::error(int status, const Refusal& refusal) const {
  return {{"error", openai_error(status, refusal)["error"]["message"]}};
}

std::unique_ptr<Responder> make_ollama_responder(OllamaReply reply) {
  return std::make_unique<OllamaResponder>(std::move(reply));
}

}  // namespace hearth::api
