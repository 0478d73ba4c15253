// What the person who runs the server can do about a miss. They seldom wrote the client. It never quotes the prompt.
// For the model's thread.
#pragma once

#include "chat/prompt/lineage.h"
#include "explain/explanation.h"

namespace hearth::explain {

Cause cause_of(const chat::Change& change);

// For a prompt that has changed. `remedy` is the least mode of the stabiliser that would have hidden the change.
std::string advise(const chat::Change& change, std::optional<chat::Stabilize> remedy, const chat::Prompt& prompt);

// For state that is not there: evicted, damaged, other_model or no_snapshot.
std::string advise(Cause cause, const store::Store& store);

}  // namespace hearth::explain
