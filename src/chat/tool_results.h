// Pairs tool results with their calls. Safe from any thread.
#pragma once

#include "chat/conversation.h"

namespace hearth::chat {

// Chat formats show no call ids, so the model pairs results with calls by position. This puts the results after each
// reply in the order of its calls. A result without a known id takes the first place that is left, and a call that was
// skipped gets a placeholder, so that no later result moves into its place.
void pair_results(std::vector<Message>& messages);

}  // namespace hearth::chat
