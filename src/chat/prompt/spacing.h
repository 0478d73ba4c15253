// Bounds what any change to a prompt can cost. Safe from any thread.
#pragma once

#include "chat/prompt/prompt.h"

namespace hearth::chat {

// Adds marks to the prompt's history until the lasting ones are at most kMostTokensApart apart, and sorts them. A
// mark's place depends only on what comes before it, so it stays as the conversation grows.
void add_spacing_marks(Prompt& prompt);

}  // namespace hearth::chat
