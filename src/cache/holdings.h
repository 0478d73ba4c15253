// What each conversation holds of the cache, and its removal. For the holder of the CacheCore's lock.
#pragma once

#include "cache/tiers.h"

namespace hearth::cache {

struct Holding {
  PersonId person;
  Hash identity;
  size_t tokens = 0;
  size_t snapshots = 0;
  uint64_t bytes = 0;  // with all that it needs, also what others need too
  UnixTime used = 0;
  bool has_end = false;  // or else all its snapshots lead on to those of others
};

// By Snapshot::conversation(). Of the snapshots that have no conversation, only the last of each branch counts as one.
std::unordered_map<Hash, Holding> holdings(Tree& tree, UnixTime now);

// Removes every token of these conversations that no other one has. A segment cannot be cut, so another conversation
// that branches off inside one of theirs loses its state too. What leads up to them goes with them, unless its own
// conversation is still `known`.
void remove_holdings(Tree& tree, Tiers& tiers, UnixTime now, const std::unordered_set<Hash>& conversations,
                     const std::function<bool(const Hash&)>& known);

}  // namespace hearth::cache
