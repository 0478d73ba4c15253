// When a message that a client sends back is a reply that the model wrote. Safe from any thread.
#pragma once

#include "chat/reply/reply.h"

namespace hearth::chat {

// Equal for two replies whose content and calls differ only in key order, JSON spacing or trailing white space.
Hash meaning_of(const Message& reply);
Hash meaning_of(const ToolCall& call);

// Zero for a reply without reasoning.
Hash reasoning_of(const Message& reply);

// The part of a sampled reply that a message agrees with, and the part of the message that it leaves to write.
struct Agreement {
  size_t tokens = 0;
  Stage stage = Stage::content;
  Message rest;
};

// For a reply that came back cut short or changed. Its reasoning is never lent to a message that says something else.
Agreement agreement(const Reply& sampled, const Message& sent);

}  // namespace hearth::chat
