// What the engine, which has model state, and the cache, which keeps it, agree on. A Sequence is for the model's
// thread.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "base/result.h"

namespace hearth {

// The token positions [begin, end).
struct Range {
  size_t begin = 0;
  size_t end = 0;

  size_t size() const { return end - begin; }
};

// The longest segment, and so the largest image. It bounds the buffers of a restore: 24 MiB each on the 122B.
inline constexpr size_t kSegmentTokens = 1024;

// The sizes of one model's saved state.
struct StateLayout {
  uint64_t segment_overhead = 0;
  uint64_t token_bytes = 0;
  uint64_t snapshot_bytes = 0;  // zero for a model with neither recurrent layers nor a sliding window

  uint64_t segment_bytes(size_t tokens) const { return segment_overhead + tokens * token_bytes; }
};

// One conversation's live state. It saves into buffers of exactly the sizes that the StateLayout gives. What it loads
// may be a little larger or smaller, since a draft head adds its state to the model's.
class Sequence {
 public:
  virtual ~Sequence() = default;

  // The KV of `range` alone.
  virtual Result<> save_segment(Range range, std::span<std::byte> out) = 0;
  // The recurrent state or the sliding window alone, after the last token.
  virtual Result<> save_snapshot(std::span<std::byte> out) = 0;

  // Appends the part `wanted` of the segment that was saved from `saved`.
  virtual Result<> load_segment(Range saved, Range wanted, ByteSpan bytes) = 0;
  // Completes a restore, once the KV reaches exactly to `position`.
  virtual Result<> load_snapshot(size_t position, ByteSpan bytes) = 0;
};

}  // namespace hearth
