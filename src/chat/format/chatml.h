// The parts that the Qwens and Nemotron have in common. Safe from any thread.
#pragma once

#include "chat/format/family.h"
#include "chat/format/reply_families.h"
#include "chat/json_text.h"

namespace hearth::chat {

inline constexpr std::string_view kEndOfTurn = "<|im_end|>\n";
// The models were trained on these exact words.
inline constexpr std::string_view kBeforeTools = "# Tools\n\nYou have access to the following functions:\n\n<tools>";
inline constexpr std::string_view kXmlInstructions =
    R"(If you choose to call a function ONLY reply in the following format with NO suffix:

<tool_call>
<function=example_function_name>
<parameter=example_parameter_1>
value_1
</parameter>
<parameter=example_parameter_2>
This is the value for the second parameter
that can span
multiple lines
</parameter>
</function>
</tool_call>

<IMPORTANT>
Reminder:
- Function calls MUST follow the specified format: an inner <function=...></function> block must be nested within <tool_call></tool_call> XML tags
- Required parameters MUST be specified
- You may provide optional reasoning for your function call in natural language BEFORE the function call, but NOT after
- If there is no function call available, answer the question like normal with your current knowledge and do not tell the user about function calls
</IMPORTANT>)";

void write_chatml_turn(Role role, std::string_view text, Markup& out);
// Qwen3-Coder and Nemotron have a line break after each result, and the others one before.
enum class ResultBreak { before, after };
void write_chatml_results(std::span<const Message> results, ResultBreak line_break, bool strip, Markup& out);

// The index of the last user message that is not a wrapped tool result. Without one, no reply is in the past.
size_t last_query(std::span<const Message> messages);

struct ReplyParts {
  std::string_view reasoning;
  std::string_view content;
};
// Where a message has no field for its reasoning, that may be in its content, in think tags.
ReplyParts split_reply(const Message& message, std::string_view content);

// How true, false and null are spelt where they stand alone.
enum class Constants { python, json };
void write_xml_call(const ToolCall& call, Constants constants, Markup& out);
// For Format::finish_reply().
Markup finish_xml_reply(const Message& rest, Stage stage, std::string_view reasoning_closer, Constants constants);

// The tools as nested tags, and the instructions. Nemotron's template gives `enum` and `required` places of their own.
void write_xml_tools(std::span<const Tool> tools, Constants constants, bool as_nemotron, Markup& out);

}  // namespace hearth::chat
