// The prompts of code completion in an editor, in which the model fills in the middle of a file. Safe from any thread.
#pragma once

#include "chat/conversation.h"
#include "chat/prompt/prompt.h"

namespace hearth::chat {

// In the layout of Qwen2.5-Coder's report, as llama-server has it. A marker in any of the texts stays text.
Tokens infill_tokens(std::string_view prefix, const Infill& infill, const engine::InfillMarkers& markers,
                     const engine::Vocabulary& vocabulary);

// If a raw prompt has the markers of an infill, whoever wrote them, makes it one. Its marks are then the places that
// the next keystrokes are likely to leave as they are.
void recognise_infill(Prompt& prompt, const engine::Vocabulary& vocabulary);

}  // namespace hearth::chat
