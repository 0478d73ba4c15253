#include "scheduler/drafts.h"

#include <algorithm>

namespace hearth::scheduler {
namespace {

// Shorter matches are common in any text, and seldom go on.
constexpr size_t kLeastMatch = 8;
constexpr size_t kSureMatch = 24;
// Enough to tell apart two places in a file that look alike.
constexpr size_t kLongestMatch = 128;

// One more token in a batch, as a share of a step. It is a fifth on a dense model; each token wakes more experts.
constexpr double kTokenCost = 0.4;
// The share of a reply's time that may go on drafts which turn out wrong.
constexpr double kAllowance = 0.015;
// A long copy pays for a few wrong drafts after it, and no more.
constexpr double kMostSaved = 24;

}  // namespace

// A plain scan takes 0.1 ms at 130,000 tokens, which is less than an index would take to build.
Repeat find_repeat(TokenSpan tokens) {
  if (tokens.size() <= kLeastMatch) return {};
  const auto tail = tokens.rbegin();
  size_t longest = kLeastMatch - 1;
  size_t follows = 0;
  for (auto at = tail + 1; longest < kLongestMatch && (at = std::find(at, tokens.rend(), *tail)) != tokens.rend();
       ++at) {
    const size_t before = tokens.rend() - at;
    const size_t length = std::mismatch(at, at + std::min(before, kLongestMatch), tail).first - at;
    if (length <= longest) continue;
    longest = length;
    follows = before;
  }
  if (follows == 0) return {};
  return {longest, tokens.subspan(follows)};
}

TokenSpan look_up(TokenSpan tokens, size_t most, bool sure) {
  const Repeat repeat = find_repeat(tokens);
  if (sure && repeat.length < kSureMatch) return {};
  return repeat.sequel.first(std::min({most, repeat.length / 2, repeat.sequel.size()}));
}

void DraftBudget::stepped(size_t drafted, size_t accepted) {
  // After a wrong draft, the step's own token and the good part of its draft are computed again.
  const size_t extra = drafted + (accepted < drafted ? accepted + 1 : 0);
  steps_ = std::min(steps_ + kAllowance + accepted - kTokenCost * extra, kMostSaved);
}

}  // namespace hearth::scheduler
