// Turns the tokens of a reply into text and markers. For one thread at a time.
#pragma once

#include <span>

#include "chat/conversation.h"

namespace hearth::chat {

// What shapes a reply.
enum class Marker { none, think, end_think, call, end_call };

struct Piece {
  std::string text;
  Marker marker = Marker::none;
};

class ReplyLexer {
 public:
  virtual ~ReplyLexer() = default;

  // `piece` is one token, marked as the syntax's own markers say.
  virtual std::vector<Piece> take(Piece piece, bool is_control) = 0;
  // Whether it is in the middle of what it leaves out.
  virtual bool skipping() const = 0;
};

}  // namespace hearth::chat
