// Today's date as a first system message, for a format that prints one. As system text the date is the stabiliser's to
// keep, so a conversation is still warm on its second day. Safe from any thread.
#pragma once

#include "base/clock.h"
#include "chat/conversation.h"

namespace hearth::chat {

// In the machine's time zone.
Message todays_date();

// The start of the day that such a message names, as if in UTC. Nothing for any other message.
std::optional<UnixTime> date_in(const Message& message);

}  // namespace hearth::chat
