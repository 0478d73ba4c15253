// Gives jobs the context's slots, each holding as much of its job's tokens as can be had without computing. A slot
// keeps its state after its job has left, as the cache's fastest tier, until the room is needed. For the model's
// thread.
#pragma once

#include "scheduler/job.h"

namespace hearth::scheduler {

class SlotPool {
 public:
  SlotPool(engine::Context& context, cache::Cache& cache, bool reuse);

  // Clears idle slots until `tokens` more fit. The running jobs must leave that much room.
  void make_room(size_t tokens);
  // How many of the tokens acquire() would find, if nothing is damaged. Changes nothing.
  size_t cached(TokenSpan tokens);
  // Needs a free slot, and room for the cached tokens.
  cache::Hit acquire(Job& job);
  void release(Job& job);
  void clear_idle();

 private:
  struct Entry {
    engine::Slot* slot;
    bool taken = false;
    uint64_t left_at = 0;  // the count of releases when its last job left
  };

  TokenSpan reusable(TokenSpan tokens) const;
  Entry* holding_prefix_of(TokenSpan tokens, size_t at_least);
  Entry& least_needed();
  Result<cache::Tier, cache::Miss> restore(TokenSpan tokens, Job& job);
  static void take(Entry& entry, Job& job);

  engine::Context& context_;
  cache::Cache& cache_;
  const bool reuse_;
  std::vector<Entry> entries_;
  uint64_t releases_ = 0;
};

}  // namespace hearth::scheduler
