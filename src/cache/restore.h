// Streams saved state into a sequence. For the model's thread.
#pragma once

#include <optional>

#include "cache/tree.h"
#include "store/store.h"

namespace hearth::cache {

// The slowest place that a hit needed.
enum class Tier { resident, ram, disk };

struct FailedEntry {
  Entry* entry;
  std::optional<store::Fault> fault;  // nothing: the bytes were sound, and the engine refused them
};

// The memory that a restore uses while it runs.
uint64_t restore_buffer_bytes(const StateLayout& layout);

// Streams the segments of `snapshot` beyond the first `resident` tokens into `sequence`, then the snapshot.
// Files are read and checked ahead, on other threads.
Result<Tier, FailedEntry> stream_into(Sequence& sequence, Snapshot& snapshot, size_t resident, store::Store& store,
                                      const StateLayout& layout);

}  // namespace hearth::cache
