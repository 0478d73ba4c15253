#pragma once

#include "scheduler/job.h"

namespace hearth::scheduler {

// Gives jobs the context's slots, each holding as much of its tokens as can be had without computing.
// A slot keeps its state after its job has left, as the cache's fastest tier, until the room is needed.
class Seating {
 public:
  Seating(engine::Context& context, cache::Cache& cache, bool reuse);

  size_t free_slots() const;
  // Tokens that the seated jobs could still add. Cells that two slots share are counted for both.
  size_t room() const;
  // Clears idle slots until `tokens` more fit, which must be no more than room().
  void make_room(size_t tokens);

  // How many of the tokens seat() would find, if nothing is damaged.
  size_t cached(TokenSpan tokens);
  // Needs a free slot, and room() for the job's tokens.
  Start seat(Job& job);
  void release(Job& job);
  void clear_idle();

 private:
  struct Seat {
    engine::Slot* slot;
    bool taken = false;
    uint64_t left_at = 0;
  };

  TokenSpan reusable(TokenSpan tokens) const;
  Seat* holding_prefix_of(TokenSpan tokens, size_t at_least);
  Seat& least_needed();
  Result<cache::Tier, cache::Miss> restore(TokenSpan tokens, Job& job);
  void take(Seat& seat, Job& job);

  engine::Context& context_;
  cache::Cache& cache_;
  const bool reuse_;
  std::vector<Seat> seats_;
  uint64_t departures_ = 0;
};

}  // namespace hearth::scheduler
