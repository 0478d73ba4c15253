// Makes the drafts that --draft asks for, and learns from what comes of them. For the model's thread.
#pragma once

#include "scheduler/past_replies.h"
#include "scheduler/policy.h"
#include "scheduler/slot_pool.h"

namespace hearth::scheduler {

// A draft for one step, which may be empty.
struct Proposal {
  Tokens tokens;
  Draft source = Draft::none;
  size_t from_head = 0;  // how many tokens the MTP head is asked for
  double head_seconds = 0;
  DraftOffer offer;    // under `auto`
  Token foretold = 0;  // the first token of the offer's lookup, drafted or not
};

class Drafter {
 public:
  Drafter(engine::Context& context, SlotPool& slots, const chat::Journal& journal, const Policy& policy)
      : context_(context), slots_(slots), policy_(policy), past_(journal), costs_(context.rewindable()) {}

  // For a job that would otherwise share a batch with `replies` - 1 others. A failure has closed the context.
  Result<Proposal> propose(const Job& job, size_t most, size_t replies);
  // After a step of the job alone, which computed `repaired` tokens again. `work` is the job's.
  void stepped(const Job& job, Job::Work& work, const Proposal& proposal, size_t accepted, size_t repaired,
               double seconds);
  void stepped_with_others(Job::Work& work, size_t replies, double seconds) const;

 private:
  Repeat best_repeat(const Job& job);
  Proposal propose_tuned(const Job& job, size_t most, size_t replies);

  engine::Context& context_;
  SlotPool& slots_;
  const Policy policy_;
  PastReplies past_;
  DraftCosts costs_;
};

}  // namespace hearth::scheduler
