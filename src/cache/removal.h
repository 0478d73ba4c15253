// Takes deleted conversations out of the cache. For the holder of the CacheCore's lock.
#pragma once

#include "cache/tiers.h"

namespace hearth::cache {

// None of its functions may call the cache.
struct Removal {
  UnixTime now = 0;
  // The last snapshots of raw prompts that go too, beside the conversations of Claims::deleted.
  std::unordered_set<Hash> raw;
  // Whether the journal has a conversation, and it has not been deleted.
  std::function<bool(const Hash&)> lives;
  // Whether a deleted conversation had some of these tokens. It is asked of a segment that does not name its writer.
  std::function<bool(TokenSpan)> were_deleted;
  // Told of each other conversation that loses its state, before that happens.
  std::function<void(LostState)> loses;
};

// Removes every token that only the deleted had. A segment cannot be cut, so a
// conversation that branches off inside such a segment loses its state too. It may be repeated at any time.
void remove_deleted(Tree& tree, Tiers& tiers, const Removal& removal);

}  // namespace hearth::cache
