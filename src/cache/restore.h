// Streams saved state into a sequence, one entry at a time, so that replies go on in between. Files are read and
// checked ahead, on other threads. For the model's thread.
#pragma once

#include <optional>

#include "cache/cache_core.h"

namespace hearth::cache {

// The slowest place that a hit needed.
enum class Tier { resident, ram, disk, shared };

struct FailedEntry {
  store::Name name;
  size_t good = 0;                    // a snapshot at or before this position may still work
  std::optional<store::Fault> fault;  // nothing: the bytes were sound, and the engine refused them
};

// The memory that a restore from the disk uses while it runs. Such restores take turns.
uint64_t restore_buffer_bytes(const StateLayout& layout);

class Restore {
 public:
  enum class Progress { waiting, loaded, done };

  // Of the segments of `snapshot` beyond the first `resident` tokens, and then of the snapshot. The caller holds
  // the lock.
  Restore(CacheCore& core, const StateLayout& layout, Snapshot& snapshot, size_t resident);

  // Loads the next entry, if its bytes come within `patience` seconds.
  Result<Progress, FailedEntry> advance(Sequence& sequence, double patience);
  Tier tier() const { return tier_; }

 private:
  // Entries may leave the tree between two calls, so they are known by name.
  struct Piece {
    store::Name name;
    Range saved;
    Range wanted;
  };

  // The bytes of one entry after another, from RAM or through a buffer that is used again.
  struct Source {
    std::shared_ptr<const Buffer> ram;
    Buffer buffer;
    Result<ByteSpan, store::Fault> bytes;
    std::future<Result<void, store::Fault>> read;  // last, so that a read ends before its buffer goes
  };

  // Two segments are read while the engine takes a third, so that the disk works through both checksum and copy.
  static constexpr size_t kWindow = 3;
  friend uint64_t restore_buffer_bytes(const StateLayout& layout);

  // False if it is another restore's turn to read.
  bool start(Source& source, const store::Name& name, uint64_t capacity);

  CacheCore& core_;
  const uint64_t segment_bytes_;
  const Hold hold_;
  const store::Name snapshot_;
  const size_t position_;
  std::vector<Piece> pieces_;
  size_t started_ = 0;
  size_t loaded_ = 0;
  bool snapshot_started_ = false;
  Tier tier_ = Tier::ram;
  std::shared_ptr<const char> turn_;
  Source recurrent_;
  std::array<Source, kWindow> window_;
};

}  // namespace hearth::cache
