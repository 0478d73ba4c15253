// Names a conversation by its messages. Plain values, for any thread.
#pragma once

#include <span>

#include "chat/conversation.h"

namespace hearth::chat {

// Hashes of a request's messages after its leading system text, which clients rewrite. They depend on neither the model
// nor the journal, so every machine works out the same.
struct History {
  // One of the assistant's messages, whoever wrote it.
  struct Reply {
    size_t message = 0;
    Hash meaning;
    Hash reasoning;
    Hash chain;  // over the meanings of the replies up to this one, which agents never rewrite
  };

  // `same_replies` saves parsing the calls again, where the messages have the replies of another history.
  static History of(std::span<const Message> messages, const History* same_replies = nullptr);

  // The number of replies among the first `count` messages.
  size_t replies_in(size_t count) const;
  // The reply that is this message.
  const Reply& reply_at(size_t message) const { return replies[replies_in(message)]; }
  // The index of the first message after this many replies.
  size_t after_replies(size_t count) const { return count == 0 ? first : replies[count - 1].message + 1; }
  // Names the first `count` messages by their replies alone, or by themselves while they have none.
  Hash thread_key(size_t count) const;

  size_t first = 0;  // the index of the first message after the system text
  // Element n of these two stands for the first n messages: for their meaning, and for the reasoning in them.
  std::vector<Hash> keys;
  std::vector<Hash> reasoning;
  std::vector<Reply> replies;
};

// Moves a chained hash past one more part.
Hash extend_key(const Hash& key, const Hash& part);

// The keys under which replicas publish a conversation's turns. A manifest is stored under two: the hash of the
// messages, which fails when an agent rewrites one, and that of the replies alone, which fails when one is cut.
struct ManifestKeys {
  struct Past {
    Hash key;
    size_t message = 0;  // the index of the turn's reply
  };

  static ManifestKeys of(const History& history);

  Hash messages;           // of the turn that is being asked for
  Hash replies;            // its other key is this one, extended by the meaning of its reply
  std::vector<Past> past;  // of the last few turns, newest first
};

}  // namespace hearth::chat
