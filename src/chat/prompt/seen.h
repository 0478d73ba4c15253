// How much of a prompt the model has seen before. Changes nothing in the journal. Safe from any thread.
#pragma once

#include "chat/journal/journal.h"
#include "chat/prompt/prompt.h"

namespace hearth::chat {

// Whether the model got as far as the end of this turn.
bool was_seen(const RecordedTurn& turn, const Journal& journal);

// How many of the prompt's first turns, or tokens, the model has computed or written just as they stand.
size_t seen_turns(const Prompt& prompt, const Journal& journal);
size_t seen_tokens(const Prompt& prompt, const Journal& journal);

}  // namespace hearth::chat
