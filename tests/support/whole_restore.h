#pragma once

#include "cache/cache.h"

namespace hearth::test {

// Restores the snapshot after `tokens` to its end, as the scheduler does a step at a time.
inline Result<cache::Tier, cache::Miss> restore_whole(cache::Cache& cache, TokenSpan tokens, size_t resident,
                                                      Sequence& sequence) {
  const auto restore = cache.for_group(Group::everyone()).begin_restore(tokens, resident);
  while (true) {
    const auto progress = cache.advance(*restore, sequence, 1);
    HEARTH_TRY(progress);
    if (*progress == cache::Restore::Progress::done) return restore->tier();
  }
}

}  // namespace hearth::test
