// The parser and the matcher for each style of call. Safe from any thread.
#pragma once

#include "chat/calls/call_parser.h"
#include "chat/calls/call_syntax.h"
#include "chat/calls/tool_rules.h"
#include "chat/schema/matcher.h"

namespace hearth::chat {

// What these two are given must outlive their results. The matcher begins after the `call` marker.
std::unique_ptr<CallParser> make_call_parser(const CallSyntax& syntax, std::span<const Tool> tools);
std::unique_ptr<Matcher> make_call_matcher(const CallSyntax& syntax, ToolRules& tools);

}  // namespace hearth::chat
