// What a reply that a client sends back shows about whose it is. Each object is for one thread.
#pragma once

#include "chat/journal/exchange.h"
#include "chat/journal/history.h"
#include "engine/model.h"

namespace hearth::chat {

// What a message in a request's history says about an exchange's reply.
enum class Match {
  none,
  possible,  // it could be the start of that reply, but is too short to tell
  edited,    // it has that reply's reasoning, and another answer
  start,
  whole,
  call_id,
};

class ReturnedReply {
 public:
  // What it is given must outlive it.
  ReturnedReply(const Message& message, const History::Reply& hashes, const engine::Vocabulary& vocabulary)
      : message_(message), hashes_(hashes), vocabulary_(vocabulary) {}

  Match match(const Exchange& exchange);
  // Whether it is too long for two conversations to have got it by chance, even after different messages.
  bool is_distinctive();

 private:
  const ReplyText& text();
  Match match_tokens(const Exchange& exchange, const Written& reply) const;

  const Message& message_;
  const History::Reply& hashes_;
  const engine::Vocabulary& vocabulary_;
  std::optional<ReplyText> text_;  // made at its first use, since that parses the calls
};

}  // namespace hearth::chat
