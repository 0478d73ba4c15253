// Keeps a whole answer to JSON of a schema, or to tool calls, or to either. For one thread at a time.
#pragma once

#include "chat/calls/call_styles.h"
#include "chat/format/reply_syntax.h"

namespace hearth::chat {

// What it is given must outlive it.
class AnswerMatcher final : public Matcher {
 public:
  // Either may be null.
  AnswerMatcher(const ReplySyntax& syntax, const Union* json, ToolRules* tools)
      : syntax_(&syntax), json_(json), tools_(tools) {}

  std::unique_ptr<Matcher> clone() const override;
  bool take(char byte) override;
  bool take_marker(std::string_view marker) override;
  bool may_end() const override { return part_ && part_->may_end(); }
  bool done() const override { return false; }

 private:
  const ReplySyntax* syntax_;
  const Union* json_;
  ToolRules* tools_;
  std::unique_ptr<Matcher> part_;  // the JSON, or the latest call
  bool calling_ = false;
  size_t breaks_ = 0;  // since the start, or since that call
};

}  // namespace hearth::chat
