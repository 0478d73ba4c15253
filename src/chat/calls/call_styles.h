// The parser and the matcher for each style of call. Safe from any thread.
#pragma once

#include "chat/calls/call_parser.h"
#include "chat/calls/call_syntax.h"
#include "chat/calls/tool_rules.h"
#include "chat/schema/json_translator.h"
#include "chat/schema/matcher.h"
#include "engine/vocabulary.h"

namespace hearth::chat {

// For a style whose arguments stand in brackets.
Notation notation_of(CallStyle style);

// What these two are given must outlive their results.
std::unique_ptr<CallParser> make_call_parser(const CallSyntax& syntax, std::span<const Tool> tools);
// It begins before the `call` marker, or after it where calls are bare. It ends with the first call, or with all those
// that share their markers, of which `single` allows one. Not for CallStyle::channels.
std::unique_ptr<Matcher> make_call_matcher(const CallSyntax& syntax, ToolRules& tools,
                                           const engine::Vocabulary& vocabulary, bool single);

}  // namespace hearth::chat
