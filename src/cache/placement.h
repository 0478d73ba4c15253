// Where snapshots go, and when newer ones replace them. Safe from any thread.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/marks.h"

namespace hearth::cache {

// A snapshot serves the marks up to this many tokens after it. With the longest generation prompt, that still
// keeps a hit within 32 recomputed tokens, and it makes one snapshot of a reply's end and the next message's start.
inline constexpr size_t kSlack = 12;

// A streamed reply gets a rolling snapshot this often, less the slack that the next request may recompute.
inline constexpr size_t kReplyInterval = 256 - 2 * kSlack;

// The snapshots to take while computing from `start`, in order, with the marks that are close together merged.
std::vector<Mark> plan(std::vector<Mark> marks, size_t start);

// Given the retentions along a path, shallowest first, the indexes of those that the last one replaces.
std::vector<size_t> replaced(std::span<const Retention> path);

}  // namespace hearth::cache
