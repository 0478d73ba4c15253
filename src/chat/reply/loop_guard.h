// Notices reasoning that goes round in a loop. For one thread at a time.
#pragma once

#include <array>

#include "base/tokens.h"

namespace hearth::chat {

// A loop is the same tokens again and again: 64 times and 512 tokens, or 5 times and 2,048. The rows of a table differ,
// and even a grid of zeros is seldom that large.
class LoopGuard {
 public:
  void add(Token token);
  bool looping() const { return looping_; }

 private:
  static constexpr size_t kLongestPeriod = 1024;

  Tokens tokens_;
  // For each period from one: how many tokens in a row have been the same as the one that far back.
  std::array<uint32_t, kLongestPeriod> runs_{};
  bool looping_ = false;
};

}  // namespace hearth::chat
