// Keeps a whole answer to JSON of a schema, or to tool calls, or to either. For one thread at a time.
#pragma once

#include "chat/format/reply_syntax.h"
#include "chat/schema/json_matcher.h"

namespace hearth::chat {

// The syntax and the schema must outlive it.
class AnswerMatcher final : public Matcher {
 public:
  // Either may be null. `calls` is as make_call_matcher() gives it.
  AnswerMatcher(const ReplySyntax& syntax, const Union* json, std::shared_ptr<const Matcher> calls)
      : syntax_(&syntax), new_call_(std::move(calls)) {
    if (json != nullptr) json_.emplace(*json);
  }

  std::unique_ptr<Matcher> clone() const override;
  bool take(char byte) override;
  bool take_marker(std::string_view marker) override;
  bool may_end() const override { return (json_ && json_->may_end()) || (call_ && call_->may_end()); }
  bool done() const override { return false; }

 private:
  bool between_parts() const { return !begun_ || (call_ && call_->done()); }
  void begin_part();

  const ReplySyntax* syntax_;
  std::shared_ptr<const Matcher> new_call_;
  // Each way in which the answer can still be read. A call may begin as JSON does.
  std::optional<JsonMatcher> json_;
  std::unique_ptr<Matcher> call_;  // the latest
  bool begun_ = false;
  size_t breaks_ = 0;  // since the start, or since that call
};

}  // namespace hearth::chat
