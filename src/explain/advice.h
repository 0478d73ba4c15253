// What to do about a miss. It never quotes the prompt. For the model's thread.
#pragma once

#include "chat/prompt/lineage.h"
#include "explain/explanation.h"

namespace hearth::explain {

Cause cause_of(const chat::Divergence& divergence);

// For a prompt that has changed.
std::string advise(const chat::Divergence& divergence, const chat::Prompt& prompt);

// For state that is not there: evicted, damaged, other_model or no_snapshot.
std::string advise(Cause cause, const store::Store& store);

}  // namespace hearth::explain
