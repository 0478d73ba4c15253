// Writes calls as the model itself would. Safe from any thread.
#pragma once

#include <span>

#include "chat/calls/call_syntax.h"
#include "chat/conversation.h"
#include "chat/json_text.h"
#include "chat/markup.h"
#include "chat/schema/json_translator.h"

namespace hearth::chat {

// The markers are trusted, and the names and values are not. `continuing`: earlier calls of the same reply precede
// these, and have been closed. It writes nothing for no calls, and never the end of the turn.
void write_calls(const CallSyntax& syntax, std::span<const ToolCall> calls, bool continuing, Markup& out);

// Where ids are a part of the syntax, the id that a template must be given for the call that has `index` calls before
// it in the conversation.
std::optional<std::string> call_id_in_prompt(const CallSyntax& syntax, std::string_view name, size_t index);

// An object's members in the order of their keys, whatever their case, as Gemma's template has them. An array's items
// have empty keys.
std::vector<std::pair<std::string, const Json*>> members_by_key(const Json& value);
void write_gemma_value(const Json& value, bool quoted_keys, Markup& out);

}  // namespace hearth::chat
