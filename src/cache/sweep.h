// Chooses what to evict from a tier, for one newcomer after another, out of a single ranking. For the holder of the
// CacheCore's lock.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "cache/value.h"

namespace hearth::cache {

// Newcomers come best first. What is kept then only grows from the top of the ranking, and victims are taken from its
// bottom, so a whole flush passes over the ranking once. While a sweep lasts, only its victims may leave the tree.
class Sweep {
 public:
  using Cost = uint64_t (*)(const Entry&);  // the bytes that an entry takes in the tier
  using Segments = std::unordered_set<const Segment*>;

  Sweep(Tree& tree, UnixTime now, Cost cost);

  // Keeps `newcomer`, and all that is worth more. With null, only what is held or pinned is kept.
  void keep_from(const Snapshot* newcomer);
  // The cheapest snapshot that is not kept and takes room, or null. None is given twice.
  Snapshot* next_victim();
  // Tells of a victim that went, and of bytes that the newcomer has added to the tier.
  void evicted() { ++evicted_; }
  void grew(uint64_t bytes) { kept_bytes_ += bytes; }

  uint64_t kept_bytes() const { return kept_bytes_; }
  const Segments& kept_segments() const { return kept_segments_; }
  // Each eviction changes its neighbours' values, so a ranking serves for only so many.
  bool stale() const;

 private:
  void keep(Ranked& ranked);
  bool holds_room(const Snapshot& snapshot) const;

  std::vector<Ranked> ranking_;  // a snapshot is null once it is kept or has been a victim
  std::unordered_map<const Snapshot*, size_t> places_;
  Cost cost_;
  size_t better_;      // from here up, all are worth more than the newcomer
  size_t equal_;       // and from here up, at least as much
  size_t passed_ = 0;  // by the search for victims
  size_t evicted_ = 0;
  uint64_t kept_bytes_ = 0;
  Segments kept_segments_;
};

}  // namespace hearth::cache
