#include "chat/calls/script_matcher.h"

namespace hearth::chat {
namespace {

// No text has this byte.
constexpr char kMarkerFollows = '\xFF';

}  // namespace

std::string marker_token(std::string_view marker) { return kMarkerFollows + std::string(marker); }

void ScriptMatcher::begin(ScriptStep step) {
  value_ = step.value ? step.value->clone() : nullptr;
  step_ = std::make_shared<const ScriptStep>(std::move(step));
  seen_.clear();
}

bool ScriptMatcher::take(char byte) {
  // A token may go on past the end of the script, if its last value allows that.
  if (in_value() || (value_ && step_->options.empty())) return value_->take(byte);
  if (step_->free_text && seen_.empty()) return true;
  return byte != kMarkerFollows && advance({&byte, 1});
}

bool ScriptMatcher::take_marker(std::string_view marker) {
  return in_value() ? marker != step_->reserved && value_->take_marker(marker) : advance(marker_token(marker));
}

bool ScriptMatcher::may_end() const { return in_value() ? value_->may_end() : step_->may_end && seen_.empty(); }

bool ScriptMatcher::advance(std::string_view text) {
  const auto option = step_->options.lower_bound(seen_ += text);
  if (option == step_->options.end() || !option->first.starts_with(seen_)) return false;
  if (option->first == seen_) begin(option->second ? option->second() : ScriptStep{.may_end = true});
  return true;
}

}  // namespace hearth::chat
