#include "chat/format/format.h"

#include <cstdlib>

#include "base/log.h"
#include "chat/format/builtin.h"
#include "chat/format/qwen.h"

namespace hearth::chat {
namespace {

// The publisher ships the 0.8B and the 2B with thinking off.
constexpr uint64_t kSmallestThinker = 3'000'000'000;

}  // namespace

Result<std::unique_ptr<Format>> choose_format(const engine::Model& model) {
  const std::string source = model.chat_template();
  const auto has = [&](std::string_view text) { return source.find(text) != std::string::npos; };
  if (!model.architecture().starts_with("qwen35") || !(source.empty() || (has("<function=") && has("<think>")))) {
    return make_builtin_format(model);
  }
  if (has("reasoning_effort")) log::warn("the model's chat template is newer than Qwen3.6's; using the Qwen3.6 format");
  const bool thinks = source.empty() ? model.parameters() >= kSmallestThinker
                                     : !has("enable_thinking is defined and enable_thinking is true");
  return make_qwen_format(has("preserve_thinking") ? QwenVersion::v3_6 : QwenVersion::v3_5, thinks,
                          has("merged_system"));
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
