#include "api/dialects/infill.h"

#include <nlohmann/json.hpp>

#include "api/dialects/common_fields.h"
#include "api/json/status.h"

namespace hearth::api {
namespace {

using scheduler::Ending;

Json timings_json(const explain::RequestReport& report) {
  return {{"cache_n", report.usage.cached_tokens},         {"prompt_n", report.prefilled},
          {"prompt_ms", 1000 * report.prefill_seconds},    {"prompt_per_second", report.prefill_rate()},
          {"predicted_n", report.usage.completion_tokens}, {"predicted_ms", 1000 * report.decode_seconds},
          {"predicted_per_second", report.decode_rate()}};
}

class InfillResponder final : public Responder {
 public:
  InfillResponder(const std::string& id, std::string model, std::vector<std::string> fields)
      : id_("infill-" + id), model_(std::move(model)), fields_(std::move(fields)) {}

  std::string id() const override { return id_; }
  std::string open(size_t /*prompt_tokens*/) override { return ""; }
  std::string keep_alive() override { return chunk(""); }

  std::string on_event(const scheduler::Event& event, size_t /*choice*/) override {
    if (const auto* delta = std::get_if<chat::Delta>(&event)) {
      text_ += delta->text;
      return chunk(delta->text);
    }
    finished_ = std::get<scheduler::Finished>(event);
    return sse(ending(""));
  }

  Json whole() override { return ending(text_); }

 private:
  static std::string chunk(const std::string& text) { return sse({{"index", 0}, {"content", text}, {"stop", false}}); }

  Json ending(const std::string& text) const {
    if (auto failure = openai_failure(finished_)) return *failure;
    const bool by_word = finished_.ending == Ending::stop_string;
    const explain::Usage& usage = finished_.usage;
    Json all = {{"index", 0},
                {"content", text},
                {"stop", true},
                {"model", model_},
                {"stop_type", by_word                              ? "word"
                              : finished_.ending == Ending::length ? "limit"
                                                                   : "eos"},
                {"stopping_word", by_word ? finished_.detail : ""},
                {"truncated", false},
                {"tokens_predicted", usage.completion_tokens},
                {"tokens_evaluated", usage.prompt_tokens},
                {"tokens_cached", usage.prompt_tokens + usage.completion_tokens},
                {"timings", timings_json(finished_.report)},
                {"hearth", report_json(finished_.report)}};
    if (fields_.empty()) return all;
    // A field such as "timings/prompt_n" comes back under that whole name.
    const Json flat = all.flatten();
    Json chosen = Json::object();
    for (const std::string& name : fields_) {
      if (all.contains(name) || flat.contains('/' + name))
        chosen[name] = all.contains(name) ? all[name] : flat['/' + name];
    }
    return chosen;
  }

  const std::string id_;
  const std::string model_;
  const std::vector<std::string> fields_;
  std::string text_;
  scheduler::Finished finished_;
};

}  // namespace

Call LlamaInfill::read(const Field& body, const Settings& settings) {
  scheduler::Request request;
  // Editors send the cursor's own line as `prompt`.
  request.raw_prompt = std::string(body["input_prefix"].required().text()).append(body["prompt"].text());
  chat::Infill& infill = request.infill.emplace(chat::Infill{std::string(body["input_suffix"].required().text())});
  request.infill_field = "input_suffix";
  for (const Field& file : body["input_extra"].items()) {
    infill.files.push_back({std::string(file.required()["filename"].string().value_or("tmp")),
                            std::string(file["text"].required().text())});
  }
  read_options(body, settings.defaults, request);
  if (request.sampling.seed == UINT64_MAX) request.sampling.seed.reset();
  const Field most = body.either("n_predict", "max_tokens");
  // With no tokens to write, an editor has the other files computed ahead of the typing.
  request.prefill_only = most && most.json() == 0;
  if (!request.prefill_only) request.max_tokens = read_max_tokens(most, settings.defaults);
  request.stop = read_stop(body["stop"]);
  return {std::move(request), std::make_unique<InfillResponder>(settings.id, read_model(body, settings),
                                                                body["response_fields"].strings())};
}

}  // namespace hearth::api
