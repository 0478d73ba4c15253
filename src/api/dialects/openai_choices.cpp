#include "api/dialects/openai_choices.h"

#include <nlohmann/json.hpp>

#include "api/dialects/common_fields.h"
#include "api/dialects/openai_common.h"
#include "api/json/status.h"
#include "base/clock.h"

namespace hearth::api {
namespace {

// Each is a job with its own copy of the request.
constexpr int64_t kMostChoices = 16;

class ChoicesResponder final : public Responder {
 public:
  ChoicesResponder(const ChoicesStyle& style, const std::string& id, std::string model, bool usage_chunk,
                   std::vector<std::unique_ptr<ChoiceWriter>> writers)
      : style_(style),
        id_(style.id_prefix + id),
        model_(std::move(model)),
        usage_chunk_(usage_chunk),
        writers_(std::move(writers)),
        finished_(writers_.size()) {}

  std::string id() const override { return id_; }

  std::string open(size_t /*prompt_tokens*/) override {
    std::string out;
    for (size_t i = 0; i < writers_.size(); ++i) out += sse(chunk(i, writers_[i]->opening()));
    return out;
  }

  std::string keep_alive() override {
    const size_t running = std::ranges::find_if(finished_, [](const auto& one) { return !one; }) - finished_.begin();
    return sse(chunk(running, writers_.at(running)->keep_alive()));
  }

  std::string on_event(const scheduler::Event& event, size_t choice) override {
    if (const auto* finished = std::get_if<scheduler::Finished>(&event)) return finish(*finished, choice);
    std::string out;
    if (const auto* delta = std::get_if<chat::Delta>(&event)) {
      for (const Json& part : writers_[choice]->on_delta(*delta)) out += sse(chunk(choice, part));
    } else {
      writers_[choice]->on_logprobs(std::get<scheduler::Logprobs>(event));
    }
    return out;
  }

  Json whole() override {
    if (failure_) return *failure_;
    Json body = envelope(style_.object);
    for (size_t i = 0; i < writers_.size(); ++i)
      body["choices"].push_back(indexed(i, writers_[i]->whole(finished_[i]->ending)));
    body["usage"] = usage();
    body["hearth"] = report_json(finished_[0]->report);
    return body;
  }

 private:
  std::string finish(const scheduler::Finished& finished, size_t choice) {
    finished_[choice] = finished;
    failure_ = openai_failure(finished);
    if (failure_) return sse(*failure_);
    std::string out;
    const std::vector<Json> parts = writers_[choice]->closing(finished.ending);
    for (const Json& part : parts) {
      Json body = chunk(choice, part);
      if (&part == &parts.back()) body["hearth"] = report_json(finished.report);
      out += sse(body);
    }
    if (std::ranges::any_of(finished_, [](const auto& one) { return !one; })) return out;
    if (usage_chunk_) {
      Json last = envelope(style_.chunk_object);
      last["usage"] = usage();
      out += sse(last);
    }
    return out + "data: [DONE]\n\n";
  }

  // The prompt counts once.
  Json usage() const {
    explain::Usage sum = finished_[0]->usage;
    for (const auto& other : std::span(finished_).subspan(1)) {
      sum.completion_tokens += other->usage.completion_tokens;
      sum.reasoning_tokens += other->usage.reasoning_tokens;
    }
    return openai_usage(sum);
  }

  Json envelope(const char* object) const {
    Json body = {{"id", id_}, {"object", object}, {"created", created_}, {"model", model_}, {"choices", Json::array()}};
    if (style_.null_usage) body["usage"] = nullptr;
    return body;
  }

  static Json indexed(size_t index, const Json& choice) {
    Json whole = {{"index", index}};
    whole.update(choice);
    return whole;
  }

  Json chunk(size_t index, const Json& choice) const {
    Json body = envelope(style_.chunk_object);
    body["choices"].push_back(indexed(index, choice));
    return body;
  }

  const ChoicesStyle style_;
  const std::string id_;
  const UnixTime created_ = unix_now();
  const std::string model_;
  const bool usage_chunk_;
  const std::vector<std::unique_ptr<ChoiceWriter>> writers_;
  std::vector<std::optional<scheduler::Finished>> finished_;
  std::optional<Json> failure_;
};

}  // namespace

Call call_with_choices(scheduler::Request request, const Field& body, const Settings& settings,
                       const ChoicesStyle& style, const std::function<std::unique_ptr<ChoiceWriter>()>& make_writer) {
  const size_t count = body["n"].integer(1, kMostChoices).value_or(1);
  std::vector<std::unique_ptr<ChoiceWriter>> writers(count);
  std::ranges::generate(writers, make_writer);
  const bool usage_chunk = body["stream_options"]["include_usage"].boolean().value_or(false);
  return {std::move(request),
          std::make_unique<ChoicesResponder>(style, settings.id, read_model(body, settings), usage_chunk,
                                             std::move(writers)),
          count};
}

}  // namespace hearth::api
