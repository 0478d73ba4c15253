// A matcher for syntax that is fixed texts and choices among them, around values. For one thread at a time.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "chat/schema/matcher.h"

namespace hearth::chat {

// First the value or the free text, if it has one, and then one of the options, which leads to the next step.
struct ScriptStep {
  using Next = std::function<ScriptStep()>;

  std::shared_ptr<const Matcher> value;
  bool free_text = false;               // up to a marker
  std::map<std::string, Next> options;  // none is the start of another; a null step ends the script
  bool may_end = false;                 // in place of an option
  std::string_view reserved;            // a marker that the value may not hold
};

// In an option, a marker that must be written as its own token.
std::string marker_token(std::string_view marker);

class ScriptMatcher final : public Matcher {
 public:
  explicit ScriptMatcher(ScriptStep step) { begin(std::move(step)); }
  ScriptMatcher(const ScriptMatcher& other)
      : step_(other.step_), value_(other.value_ ? other.value_->clone() : nullptr), seen_(other.seen_) {}

  std::unique_ptr<Matcher> clone() const override { return std::make_unique<ScriptMatcher>(*this); }
  bool take(char byte) override;
  bool take_marker(std::string_view marker) override;
  bool may_end() const override;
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
