// Makes the cache heed what the journal says of pins, shared snapshots and deletions. Safe from any thread.
#pragma once

#include "cache/cache.h"
#include "chat/journal/journal.h"

namespace hearth::scheduler {

// Reads the cache's files, and completes the deletions that a kill cut short or that another process has made.
void load_cache(cache::Cache& cache, chat::Journal& journal);

// Starts to remove the state and then the text of each conversation that has a tombstone, and the branches that end
// with the snapshots in `raw`.
void erase_deleted(cache::Cache& cache, chat::Journal& journal, std::unordered_set<Hash> raw = {});

}  // namespace hearth::scheduler
