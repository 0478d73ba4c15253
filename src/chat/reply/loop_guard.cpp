#include "chat/reply/loop_guard.h"

#include <algorithm>

namespace hearth::chat {

void LoopGuard::add(Token token) {
  for (size_t period = 1; period <= std::min(kLongestPeriod, tokens_.size()); ++period) {
    uint32_t& run = runs_[period - 1];
    run = tokens_[tokens_.size() - period] == token ? run + 1 : 0;
    const size_t length = run + period;
    looping_ = looping_ || (length >= 512 && length >= 64 * period) || (length >= 2048 && length >= 5 * period);
  }
  tokens_.push_back(token);
}

}  // namespace hearth::chat
