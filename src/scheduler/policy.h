#pragma once

#include "cache/placement.h"
#include "engine/context.h"
#include "scheduler/drafts.h"

namespace hearth::scheduler {

// Room that a job should find for its reply before it starts beside others.
inline constexpr size_t kReplyHeadroom = 256;
// With the tokens that it may bring back, a draft stays far inside one batch.
inline constexpr size_t kLongestDraft = 64;

// The options that the model's thread goes by. Options, in service.h, says what each means.
struct Policy {
  size_t most_running;
  size_t chunk_tokens;
  Draft draft;
  size_t draft_tokens;
  bool reuse;
  size_t reply_interval;
  double flush_after;
};

}  // namespace hearth::scheduler
