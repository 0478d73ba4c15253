// Names a conversation by its messages. Plain values, for any thread.
#pragma once

#include "chat/conversation.h"

namespace hearth::chat {

// Hashes of a conversation's messages after its leading system text, which clients rewrite. They depend on neither
// the model nor the journal.
struct History {
  static History of(const std::vector<Message>& messages);

  struct ReplyHashes {
    Hash meaning;
    Hash reasoning;
  };

  size_t first = 0;  // the index of the first message after the system text
  // Element n of these two stands for the first n messages: for their meaning, and for the reasoning in them.
  std::vector<Hash> keys;
  std::vector<Hash> reasoning;
  // The same for what agents never rewrite: the replies alone, or the messages while there is no reply yet.
  std::vector<Hash> thread_keys;
  std::vector<ReplyHashes> replies;  // by message; zero for one that is no reply
};

}  // namespace hearth::chat
