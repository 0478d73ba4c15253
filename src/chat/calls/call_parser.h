// Reads a reply from its first tool call on. For one thread at a time.
#pragma once

#include "chat/conversation.h"
#include "chat/repairs.h"

namespace hearth::chat {

// Turns text into calls with JSON arguments, and into the content between them. It gives out only what is certain, and
// the result does not depend on how the text is split. A marker is fed as its text.
class CallParser {
 public:
  enum class State {
    open,
    closed,      // a call is well formed and whole, as far as can be told yet
    not_a_call,  // nothing has been given out, and all that was fed is content
    unreadable,  // only after finish(); a call may have been begun, and is not ended
  };

  virtual ~CallParser() = default;

  virtual void feed(std::string_view text, std::vector<Delta>& out) = 0;
  // `complete`: the model ended the reply itself. Otherwise an open call stays cut off.
  virtual void finish(bool complete, std::vector<Delta>& out) = 0;

  State state() const { return state_; }
  const Repairs& repairs() const { return repairs_; }

 protected:
  State state_ = State::open;
  Repairs repairs_;
};

}  // namespace hearth::chat
