#include "cache/sweep.h"

#include <utility>

namespace hearth::cache {
namespace {

constexpr size_t kRankingsPerStore = 32;

}  // namespace

Sweep::Sweep(Tree& tree, UnixTime now, Cost cost)
    : ranking_(rank(tree, now)), cost_(cost), better_(ranking_.size()), equal_(ranking_.size()) {
  places_.reserve(ranking_.size());
  kept_segments_.reserve(tree.segment_count());
  for (size_t i = 0; i < ranking_.size(); ++i) {
    places_.emplace(ranking_[i].snapshot, i);
    if (ranking_[i].snapshot->held() || ranking_[i].pinned) keep(ranking_[i]);
  }
}

void Sweep::keep(Ranked& ranked) {
  const Snapshot* snapshot = std::exchange(ranked.snapshot, nullptr);
  if (snapshot == nullptr) return;
  kept_bytes_ += cost_(*snapshot);
  for (const Segment* at = snapshot->segment; at->parent != nullptr && kept_segments_.insert(at).second;
       at = at->parent) {
    kept_bytes_ += cost_(*at);
  }
}

void Sweep::keep_from(const Snapshot* newcomer) {
  if (newcomer == nullptr) return;
  Ranked& own = ranking_[places_.at(newcomer)];
  keep(own);
  while (better_ > 0 && ranking_[better_ - 1].value > own.value) keep(ranking_[--better_]);
  // Of two equals, such as one-off requests in the same second, the newcomer stays.
  for (equal_ = std::min(equal_, better_); equal_ > 0 && ranking_[equal_ - 1].value >= own.value; --equal_) {
    if (!ranking_[equal_ - 1].leaf) keep(ranking_[equal_ - 1]);
  }
}

// A snapshot takes room by itself, or by keeping alive segments that nothing better needs.
bool Sweep::holds_room(const Snapshot& snapshot) const {
  const Segment* at = snapshot.segment;
  const auto is_loose = [&] { return at->parent != nullptr && !kept_segments_.contains(at); };
  while (is_loose() && cost_(*at) == 0) at = at->parent;
  return cost_(snapshot) > 0 || is_loose();
}

Snapshot* Sweep::next_victim() {
  while (passed_ < better_) {
    Snapshot*& snapshot = ranking_[passed_++].snapshot;
    if (snapshot != nullptr && holds_room(*snapshot)) return std::exchange(snapshot, nullptr);
  }
  return nullptr;
}

bool Sweep::stale() const { return evicted_ > ranking_.size() / kRankingsPerStore; }

}  // namespace hearth::cache
