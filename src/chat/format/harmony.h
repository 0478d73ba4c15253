// How gpt-oss writes a reply: as several messages, each with a header that names its channel and whom it is for.
// Immutable.
//
//   <|channel|>analysis<|message|>REASONING<|end|><|start|>assistant
//   <|channel|>final<|message|>ANSWER<|return|>
//   <|channel|>commentary to=functions.NAME <|constrain|>json<|message|>ARGUMENTS<|call|>
#pragma once

#include "chat/calls/call_parser.h"
#include "chat/calls/tool_rules.h"
#include "chat/reply/lexer.h"
#include "chat/schema/matcher.h"

namespace hearth::chat {

// What a reply may be.
struct ReplyShape {
  bool thinking = false;
  const Union* json = nullptr;  // of its text, where that is not free
  ToolRules* tools = nullptr;   // null: no calls
  bool must_call = false;
};

std::unique_ptr<ReplyLexer> make_harmony_lexer();
std::unique_ptr<CallParser> make_harmony_call_parser();
// No one marker begins a call, so the matcher is for the whole reply.
std::unique_ptr<Matcher> make_harmony_matcher(const ReplyShape& shape);

}  // namespace hearth::chat
