#include "service/rewarmer.h"

namespace hearth::service {
namespace {

// A job can be dropped from a busy queue, and state may find no room.
constexpr int kMostTries = 3;

// Those of an agent, its plan mode and two kinds of subagent, from the last week.
constexpr size_t kOpeningsKept = 4;
constexpr UnixTime kOpeningAge = 7 * 24 * kHour;
// Yesterday's differs from today's by less than this, and is not worth computing.
constexpr size_t kLeastLackingTokens = 1024;
// A cache that has no room for one must not keep the machine busy.
constexpr UnixTime kBetweenTries = 24 * kHour;

}  // namespace

std::unique_ptr<scheduler::Job> Rewarmer::next() {
  for (const auto& rewarm : journal_.rewarms()) {
    const LostState& lost = rewarm->lost;
    if (!cache_.is_own(lost.identity)) continue;
    cache::GroupCache group = cache_.for_group(Group::of(lost.identity));
    const int tries = tries_[rewarm]++;
    // The first try runs in any case, since it is the job that makes the state this conversation's.
    const bool is_done = tries > 0 && group.match(lost.tokens).position + cache::kSlack >= lost.tokens.size();
    if (auto job = is_done || tries == kMostTries ? nullptr : jobs_.recompute(lost)) return job;
    // The store makes its changes in order, so the state is there before the entry goes.
    if (is_done) group.send(lost.tokens);
    journal_.remove_rewarm(*rewarm);
    tries_.erase(rewarm);
  }
  tries_.clear();
  return prompter_ != nullptr ? next_opening() : nullptr;
}

std::unique_ptr<scheduler::Job> Rewarmer::next_opening() {
  const uint64_t journal_bytes = journal_.bytes();
  if (checked_at_ == journal_bytes) return nullptr;
  const UnixTime now = cache_.store().now();
  std::erase_if(openings_tried_, [&](const auto& tried) { return tried.second + kBetweenTries < now; });
  for (LostState& opening : prompter_->openings(now - kOpeningAge, kOpeningsKept)) {
    const size_t cached = cache_.for_group(Group::of(opening.identity)).match(opening.tokens).position;
    const Hash key = Hasher().add(opening.identity).add(hash_bytes(std::as_bytes(std::span(opening.tokens)))).digest();
    if (cached + kLeastLackingTokens > opening.tokens.size() || !openings_tried_.emplace(key, now).second) continue;
    if (auto job = jobs_.recompute(std::move(opening))) return job;
  }
  checked_at_ = journal_bytes;
  return nullptr;
}

}  // namespace hearth::service
