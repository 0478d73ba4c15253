// A matcher for syntax that is fixed texts and choices among them, around values. For one thread at a time.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "chat/calls/tool_rules.h"
#include "chat/schema/matcher.h"

namespace hearth::chat {

// First the value or the free text, if it has one, and then one of the options, which leads to the next step.
struct ScriptStep {
  using Next = std::function<ScriptStep()>;

  std::shared_ptr<const Matcher> value;
  bool free_text = false;               // up to a marker
  std::map<std::string, Next> options;  // none is the start of another; a null step ends the script
  bool may_end = false;                 // in place of an option
};

// In an option, a marker that must be written as its own token.
std::string marker_token(std::string_view marker);

// One option for each tool: its name between the two texts, and then the step that `arguments` makes.
void add_tool_options(ScriptStep& step, ToolRules& tools, std::string_view before, std::string_view after,
                      ScriptStep (*arguments)(const Union& objects));

class ScriptMatcher final : public Matcher {
 public:
  explicit ScriptMatcher(ScriptStep step) { begin(std::move(step)); }
  ScriptMatcher(const ScriptMatcher& other)
      : step_(other.step_), value_(other.value_ ? other.value_->clone() : nullptr), seen_(other.seen_) {}

  std::unique_ptr<Matcher> clone() const override { return std::make_unique<ScriptMatcher>(*this); }
  bool take(char byte) override;
  bool take_marker(std::string_view marker) override;
  bool may_end() const override { return step_->may_end && seen_.empty() && (!value_ || value_->may_end()); }
  bool done() const override { return step_->options.empty() && !step_->free_text && !in_value(); }

 private:
  void begin(ScriptStep step);
  bool advance(std::string_view text);
  bool in_value() const { return value_ && !value_->done(); }

  std::shared_ptr<const ScriptStep> step_;
  std::unique_ptr<Matcher> value_;
  std::string seen_;  // of an option
};

}  // namespace hearth::chat
