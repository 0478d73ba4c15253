// Ranks snapshots for eviction. value.cpp has the formula. For the holder of the CacheCore's lock.
#pragma once

#include <vector>

#include "cache/tree.h"

namespace hearth::cache {

struct Ranked {
  Snapshot* snapshot = nullptr;
  const Snapshot* parent = nullptr;  // the one before it on its path
  Hash identity;
  double value = 0;
  bool leaf = false;           // no snapshot lies beyond it
  bool superseded = false;     // a later prompt or reply of its conversation has a snapshot too
  bool small_one_off = false;  // of a request that has never come back, and that is cheap to compute again
  bool pinned = false;         // an end of a conversation that a user has pinned
  UnixTime used = 0;           // of it, or of any beyond it
};

// Every snapshot, from the least worth keeping to the most. Segments have no value of their own: one goes with the
// last snapshot that needs it.
std::vector<Ranked> rank(Tree& tree, UnixTime now);

}  // namespace hearth::cache
