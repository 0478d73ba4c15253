#include "api/dialects/openai_completions.h"

#include <nlohmann/json.hpp>

#include "api/dialects/common_fields.h"
#include "api/json/status.h"
#include "base/clock.h"

namespace hearth::api {
namespace {

// As in OpenAI's API, where this route alone has a default.
constexpr size_t kDefaultMaxTokens = 16;

class CompletionResponder final : public Responder {
 public:
  CompletionResponder(std::string model, std::string echo, bool usage_chunk)
      : model_(std::move(model)), usage_chunk_(usage_chunk), text_(std::move(echo)), offset_(text_.size()) {}

  std::string id() const override { return id_; }
  std::string open(size_t /*prompt_tokens*/) override { return chunk(text_); }
  std::string keep_alive() override { return chunk(""); }

  std::string on_event(const scheduler::Event& event) override {
    if (const auto* delta = std::get_if<chat::Delta>(&event)) {
      text_ += delta->text;
      return chunk(delta->text);
    }
    if (const auto* logprobs = std::get_if<scheduler::Logprobs>(&event)) {
      logprobs_.emplace_back(*logprobs, std::exchange(offset_, offset_ + logprobs->chosen.bytes.size()));
      return "";
    }
    finished_ = std::get<scheduler::Finished>(event);
    if (const auto failure = openai_failure(*finished_)) return sse(*failure);
    std::string out = chunk("");
    if (usage_chunk_) out += sse(envelope(Json::array(), openai_usage(finished_->usage)));
    return out + "data: [DONE]\n\n";
  }

  Json whole() override {
    return openai_failure(*finished_).value_or(envelope(choices(text_, 0), openai_usage(finished_->usage)));
  }

 private:
  std::string chunk(const std::string& text) {
    return sse(envelope(choices(text, std::exchange(sent_, logprobs_.size())), {}));
  }

  Json envelope(const Json& choices, const Json& usage) const {
    Json body = {{"id", id_},       {"object", "text_completion"}, {"created", created_},
                 {"model", model_}, {"choices", choices},          {"usage", usage}};
    if (finished_ && !choices.empty()) body["hearth"] = report_json(finished_->report);
    return body;
  }

  Json choices(const std::string& text, size_t first_token) const {
    Json logprobs;
    for (const auto& [step, offset] : std::span(logprobs_).subspan(first_token)) {
      Json top = Json::object();
      for (const auto& [bytes, logprob] : step.top) top[bytes] = logprob;
      logprobs["tokens"].push_back(step.chosen.bytes);
      logprobs["token_logprobs"].push_back(step.chosen.logprob);
      logprobs["top_logprobs"].push_back(top);
      logprobs["text_offset"].push_back(offset);
    }
    const Json reason = !finished_ ? Json() : Json(finished_->ending == scheduler::Ending::length ? "length" : "stop");
    return Json::array({{{"index", 0}, {"text", text}, {"logprobs", logprobs}, {"finish_reason", reason}}});
  }

  const std::string id_ = random_id("cmpl-");
  const UnixTime created_ = unix_now();
  const std::string model_;
  const bool usage_chunk_;
  std::string text_;
  size_t offset_;
  std::vector<std::pair<scheduler::Logprobs, size_t>> logprobs_;
  size_t sent_ = 0;
  std::optional<scheduler::Finished> finished_;
};

}  // namespace

Call OpenAiCompletions::read(const Field& body, const Settings& settings) {
  scheduler::Request request;
  Field prompt = body["prompt"].required();
  if (const auto batch = prompt.is_array() ? prompt.items() : std::vector<Field>();
      !batch.empty() && (batch[0].is_string() || batch[0].is_array())) {
    if (batch.size() > 1) prompt.reject("must be one prompt; send the others in requests of their own");
    prompt = batch[0];
  }
  if (prompt.is_array()) {
    std::vector<int64_t> ids;
    for (const Field& id : prompt.items()) ids.push_back(id.required().integer(0).value_or(0));
    request.raw_prompt = std::move(ids);
  } else {
    request.raw_prompt = std::string(prompt.text());
  }

  read_options(body, settings.defaults, request);
  request.max_tokens = read_max_tokens(body["max_tokens"], settings.defaults).value_or(kDefaultMaxTokens);
  request.stop = read_stop(body["stop"]);
  request.logprobs = body["logprobs"].integer(0, 20);
  read_one_choice(body["n"]);
  read_one_choice(body["best_of"]);
  if (!body["suffix"].text().empty())
    body["suffix"].reject("is not supported; write the model's infill markers in the prompt");
  const bool echo = body["echo"].boolean().value_or(false);
  if (echo && (request.logprobs || prompt.is_array()))
    body["echo"].reject("works only for a text prompt without logprobs");

  auto responder = std::make_unique<CompletionResponder>(
      read_model(body, settings), std::string(echo && prompt.is_string() ? prompt.text() : ""),
      body["stream_options"]["include_usage"].boolean().value_or(false));
  return {std::move(request), std::move(responder)};
}

}  // namespace hearth::api
