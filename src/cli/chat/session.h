// The loop of `hearth chat`. For the main thread.
#pragma once

#include "cli/chat/saved_chat.h"
#include "cli/client/completion.h"

namespace hearth::cli {

// Reads messages and shows their replies until the user leaves. `settings` is each request, but for its messages.
// Without a terminal, the first failure ends it.
Result<> converse(const Remote& remote, const Question& settings, SavedChat& saved);

}  // namespace hearth::cli
