#include "api/dialects/openai_completions.h"

#include <nlohmann/json.hpp>

#include "api/dialects/common_fields.h"
#include "api/dialects/openai_choices.h"

namespace hearth::api {
namespace {

// As in OpenAI's API, where this route alone has a default.
constexpr size_t kDefaultMaxTokens = 16;

class TextChoice final : public ChoiceWriter {
 public:
  explicit TextChoice(std::string echo) : text_(std::move(echo)), offset_(text_.size()) {}

  Json opening() override { return chunk(text_); }
  Json keep_alive() override { return chunk(""); }

  std::vector<Json> on_delta(const chat::Delta& delta) override {
    text_ += delta.text;
    return std::vector(1, chunk(delta.text));
  }

  void on_logprobs(const scheduler::Logprobs& logprobs) override {
    logprobs_.emplace_back(logprobs, std::exchange(offset_, offset_ + logprobs.chosen.bytes.size()));
  }

  std::vector<Json> closing(scheduler::Ending ending) override { return std::vector(1, ended(chunk(""), ending)); }
  Json whole(scheduler::Ending ending) override { return ended(choice(text_, 0), ending); }

 private:
  static Json ended(Json choice, scheduler::Ending ending) {
    choice["finish_reason"] = ending == scheduler::Ending::length ? "length" : "stop";
    return choice;
  }

  Json chunk(const std::string& text) { return choice(text, std::exchange(sent_, logprobs_.size())); }

  Json choice(const std::string& text, size_t first_token) const {
    Json logprobs;
    for (const auto& [step, offset] : std::span(logprobs_).subspan(first_token)) {
      Json top = Json::object();
      for (const auto& [bytes, logprob] : step.top) top[bytes] = logprob;
      logprobs["tokens"].push_back(step.chosen.bytes);
      logprobs["token_logprobs"].push_back(step.chosen.logprob);
      logprobs["top_logprobs"].push_back(top);
      logprobs["text_offset"].push_back(offset);
    }
    return {{"text", text}, {"logprobs", logprobs}, {"finish_reason", nullptr}};
  }

  std::string text_;
  size_t offset_;
  std::vector<std::pair<scheduler::Logprobs, size_t>> logprobs_;
  size_t sent_ = 0;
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
  if (body["best_of"].integer(1).value_or(1) > body["n"].integer(1).value_or(1))
    body["best_of"].reject("must not be over n");
  if (const auto suffix = body["suffix"].string()) {
    request.infill = chat::Infill{std::string(*suffix)};
    if (!suffix->empty()) request.infill_field = "suffix";
    if (!suffix->empty() && prompt.is_array()) body["suffix"].reject("needs a prompt of text, and not of token ids");
  }
  const bool echo = body["echo"].boolean().value_or(false);
  if (echo && (request.logprobs || prompt.is_array()))
    body["echo"].reject("works only for a text prompt without logprobs");

  const std::string echoed(echo && prompt.is_string() ? prompt.text() : "");
  return call_with_choices(std::move(request), body, settings, {"cmpl-", "text_completion", "text_completion", true},
                           [&] { return std::make_unique<TextChoice>(echoed); });
}

}  // namespace hearth::api
