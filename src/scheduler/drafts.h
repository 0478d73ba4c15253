// Speculative decoding: drafts from the context, and a budget for wrong ones. For the model's thread.
#pragma once

#include "base/tokens.h"

namespace hearth::scheduler {

// Where the tokens come from that a decode step checks beside its own.
enum class Draft { none, lookup, mtp };

// What followed the longest earlier occurrence of the way that `tokens` ends. A longer match gives a longer draft.
// With `sure`, only a match so long that the reply is plainly a copy will do.
TokenSpan look_up(TokenSpan tokens, size_t most, bool sure);

// Keeps the drafts of one reply from costing more than they save. It counts tokens, not seconds, so that a run repeats.
class DraftBudget {
 public:
  // `risk` is how many steps may have been lost.
  bool allows(double risk) const { return steps_ + risk >= 0; }
  void stepped(size_t drafted, size_t accepted);

 private:
  double steps_ = 0;  // saved so far
};

}  // namespace hearth::scheduler
