// Names for the last turns of a conversation, which any machine can work out from the client's messages alone. Plain
// values, for any thread.
#pragma once

#include "chat/prompt/history.h"

namespace hearth::chat {

// A turn has two names, since one fails when an agent rewrites a message, and the other when a reply is cut or edited.
struct Landmarks {
  struct Past {
    Hash key;
    size_t message = 0;  // the index of the turn's reply
  };

  static Landmarks of(const std::vector<Message>& messages, const History& history);
  // The second name of the turn that is being asked for, once it has a reply.
  Hash with_reply(const Hash& meaning) const { return Hasher().add(replies).add(meaning).digest(); }

  Hash asked;              // its first name: that of its messages
  Hash replies;            // of the replies so far
  std::vector<Past> past;  // newest first
};

}  // namespace hearth::chat
