// Makes the drafts that --draft asks for, and learns from what comes of them. For the model's thread.
#pragma once

#include "scheduler/policy.h"
#include "scheduler/slot_pool.h"

namespace hearth::scheduler {

// A draft for one step, which may be empty.
struct Proposal {
  Tokens tokens;
  Draft source = Draft::none;
  double head_seconds = 0;
  size_t matched = 0;  // under `auto`: the length of a lookup's match, drafted or not
  Token foretold = 0;  // and the first token that followed it
};

class Drafter {
 public:
  Drafter(engine::Context& context, SlotPool& slots, const Policy& policy)
      : context_(context), slots_(slots), policy_(policy), costs_(context.rewindable()) {}

  // For a job that would otherwise share a batch with `replies` - 1 others. A failure has closed the context.
  Result<Proposal> propose(const Job& job, size_t most, size_t replies);
  // After a step of the job alone, which computed `repaired` tokens again. `work` is the job's.
  void stepped(const Job& job, Job::Work& work, const Proposal& proposal, size_t accepted, size_t repaired,
               double seconds);
  void stepped_with_others(Job::Work& work, size_t replies, double seconds) const;

 private:
  engine::Context& context_;
  SlotPool& slots_;
  const Policy policy_;
  DraftCosts costs_;
};

}  // namespace hearth::scheduler
