#include "service/rewarmer.h"

namespace hearth::service {
namespace {

// A job can be dropped from a busy queue, and state may find no room.
constexpr int kMostTries = 3;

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
  return nullptr;
}

}  // namespace hearth::service
