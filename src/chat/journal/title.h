// A conversation's title. Safe from any thread.
#pragma once

#include "chat/conversation.h"

namespace hearth::chat {

// What the person first asked, on one line and without an agent's additions. Empty if they have asked nothing.
std::string title_of(const Conversation& conversation);

}  // namespace hearth::chat
