#include "chat/format/format.h"

#include <cstdlib>

#include "base/log.h"
#include "chat/format/builtin.h"
#include "chat/format/qwen.h"

namespace hearth::chat {
namespace {

// The publisher ships the 0.8B and the 2B with thinking off.
constexpr uint64_t kSmallestThinker = 3'000'000'000;

constexpr std::array kFamilies = {recognise_qwen,   recognise_qwen3,  recognise_qwen_coder, recognise_nemotron,
                                  recognise_gemma3, recognise_gemma4, recognise_gpt_oss};

}  // namespace

Result<std::unique_ptr<Format>> choose_format(const engine::Model& model) {
  const std::string source = model.chat_template();
  if (source.empty() && model.architecture().starts_with("qwen35")) {
    return make_qwen_format(QwenVersion::v3_5, model.parameters() >= kSmallestThinker);
  }
  const TemplateText text(source);
  for (const auto recognise : kFamilies) {
    if (auto format = recognise(text)) return format;
  }
  // People replace Qwen's template with edited ones. The weights were still trained on the publisher's.
  if (model.architecture().starts_with("qwen35") && text.has("<function=", "<think>")) {
    std::unique_ptr<Format> nearest = nearest_qwen(text);
    log::warn(
        "Hearth does not know this model's chat template, and uses the {} format. What it adds to that is missing",
        nearest->name());
    return nearest;
  }
  auto builtin = make_builtin_format(model);
  if (builtin && (text.has("tool") || text.has("think"))) {
    log::warn(
        "Hearth does not know this model's chat template, and uses libllama's nearest format. That has no tool calls, "
        "leaves reasoning in the answer, and may lack text that the template adds");
  }
  return builtin;
}

engine::Sampling default_sampling(const engine::Model& model, const Format& format, bool thinking) {
  engine::Sampling sampling = format.recommended_sampling(thinking);
  sampling.thinking = thinking;
  if (thinking != format.thinks_by_default()) return sampling;
  const auto read = [&]<class T>(const char* key, T& value) {
    if (const auto text = model.metadata(key)) value = static_cast<T>(std::strtod(text->c_str(), nullptr));
  };
  const float recommended = sampling.temperature;
  read("general.sampling.temp", sampling.temperature);
  // Qwen's files name the publisher's temperature for general reasoning. Its lower one for coding suits agents.
  if (thinking && format.structured() && sampling.temperature == 1) sampling.temperature = recommended;
  read("general.sampling.top_p", sampling.top_p);
  read("general.sampling.top_k", sampling.top_k);
  read("general.sampling.min_p", sampling.min_p);
  read("general.sampling.penalty_repeat", sampling.repetition_penalty);
  return sampling;
}

}  // namespace hearth::chat
