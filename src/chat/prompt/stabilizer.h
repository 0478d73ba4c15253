#pragma once

#include "chat/conversation.h"
#include "chat/prompt/journal.h"

namespace hearth::chat {

enum class Stabilize {
  off,
  ids,  // lines that changed only in a UUID, a long hex string, a labelled id, a date or a time
  all,  // any small change to the system text or the tools
};

struct Stabilized {
  // Set when it differs from the client's: it has the system text and tools that the model already saw, and notes.
  std::optional<Conversation> conversation;
  size_t lines = 0;             // that now differ from what the model first saw
  std::vector<size_t> notes;    // their indexes in `conversation`, ascending
  std::vector<Record> records;  // to journal with the request
};

// When a conversation goes on under a changed system text, keeps the old text and states the change in a note
// before the new turn. Later requests get every earlier note again, in its place. Changes nothing in the journal.
Stabilized stabilize(const Conversation& conversation, Stabilize mode, Journal& journal);

// Whether `mode` covers this change of a system text.
bool can_stabilize(std::string before, std::string after, Stabilize mode);

}  // namespace hearth::chat
