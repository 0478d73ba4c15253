// Gemma 4's calls, such as <|tool_call>call:read{path:<|"|>a<|"|>,lines:[1,2]}<tool_call|>. The arguments are JSON with
// bare keys, and with strings that stand unescaped between two markers. Safe from any thread.
#pragma once

#include "chat/calls/call_parser.h"
#include "chat/calls/call_writer.h"
#include "chat/calls/tool_rules.h"
#include "chat/schema/matcher.h"

namespace hearth::chat {

inline constexpr std::string_view kGemmaOpenCall = "<|tool_call>";
inline constexpr std::string_view kGemmaCloseCall = "<tool_call|>";

// As in ReplySyntax.
std::unique_ptr<CallParser> make_gemma_call_parser(std::span<const Tool> tools);
std::unique_ptr<Matcher> make_gemma_call_matcher(ToolRules& tools);

}  // namespace hearth::chat
