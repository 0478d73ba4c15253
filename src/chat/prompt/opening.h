// The opening of a prompt: the tools, the system text and what an agent puts before the first question. The next
// conversation has most of it again. Safe from any thread.
#pragma once

#include "chat/prompt/prompt.h"
#include "engine/vocabulary.h"

namespace hearth::chat {

// How many of the tokens lie within the first `bytes` of their text.
size_t tokens_within(TokenSpan tokens, size_t bytes, const engine::Vocabulary& vocabulary);

// Adds to `marks`, which stay sorted, a few before the lines of an opening that tell of the day, the machine or the
// project. Without them a new date would cost all the system text before it.
void mark_local_lines(TokenSpan opening, const engine::Vocabulary& vocabulary, std::vector<Mark>& marks);

// The tokens of a conversation's first prompt that count as its opening. Only an agent's takes in a user's message.
TokenSpan opening_tokens(const Prompt& prompt, bool has_tools);

}  // namespace hearth::chat
