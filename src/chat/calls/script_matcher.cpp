#include "chat/calls/script_matcher.h"

namespace hearth::chat {
namespace {

// No text has this byte.
constexpr char kMarkerFollows = '\xFF';

}  // namespace

std::string marker_token(std::string_view marker) { return kMarkerFollows + std::string(marker); }

void add_tool_options(ScriptStep& step, ToolRules& tools, std::string_view before, std::string_view after,
                      ScriptStep (*arguments)(const Union& objects)) {
  for (const std::string_view name : tools.names()) {
    step.options[fmt::format("{}{}{}", before, name, after)] = [&tools, name, arguments] {
      return arguments(tools.arguments(name).objects);
    };
  }
}

void ScriptMatcher::begin(ScriptStep step) {
  value_ = step.value ? step.value->clone() : nullptr;
  step_ = std::make_shared<const ScriptStep>(std::move(step));
  seen_.clear();
}

bool ScriptMatcher::take(char byte) {
  if (in_value()) return value_->take(byte);
  if (step_->free_text && seen_.empty()) return true;
  return byte != kMarkerFollows && advance({&byte, 1});
}

bool ScriptMatcher::take_marker(std::string_view marker) {
  return in_value() ? value_->take_marker(marker) : advance(marker_token(marker));
}

bool ScriptMatcher::advance(std::string_view text) {
  const auto option = step_->options.lower_bound(seen_ += text);
  if (option == step_->options.end() || !option->first.starts_with(seen_)) return false;
  if (option->first == seen_) begin(option->second ? option->second() : ScriptStep{.may_end = true});
  return true;
}

}  // namespace hearth::chat
