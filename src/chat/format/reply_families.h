// The table of the ways in which models write reasoning and calls, and the choice of one for a template. Safe from any
// thread.
#pragma once

#include <span>

#include "chat/calls/call_writer.h"
#include "chat/format/reply_syntax.h"

namespace hearth::chat {

// For the formats that are written by hand.
extern const ReplySyntax kQwenReplySyntax;
extern const ReplySyntax kGemma4ReplySyntax;
extern const ReplySyntax kHarmonyReplySyntax;

// `sample` is what the template renders, with thinking on, the tool probe_tool offered and the generation prompt added,
// for a question, a reply with the reasoning PROBE_REASONING and the call probe_tool({"probe_key": "probe_value"}), and
// the call's result. `source` is the template itself. The reasoning and the calls are found independently, and either
// may be missing. The result refers to neither text.
ReplySyntax find_reply_syntax(std::string_view sample, std::string_view source);

// Every row of the table of calls.
std::vector<CallSyntax> call_syntaxes();

}  // namespace hearth::chat
