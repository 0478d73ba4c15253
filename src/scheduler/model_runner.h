// Runs the batches that schedule() has chosen, samples from their logits, and measures them. For the model's thread.
#pragma once

#include "engine/projector.h"
#include "scheduler/cost_model.h"
#include "scheduler/drafter.h"

namespace hearth::scheduler {

// What a batch did for one of its jobs.
struct Outcome {
  Job* job;
  std::optional<Ending> ending;  // nothing: it goes on
  std::string detail;            // as in Finished
};

class ModelRunner {
 public:
  // `projector` is null for a model that sees no images.
  ModelRunner(engine::Context& context, engine::Projector* projector, SlotPool& slots, const chat::Journal& journal,
              const Policy& policy);

  // A batch that fails closes the context, which empties every slot.
  Outcome prefill(Job& job, size_t tokens, ChunkUse use);
  // One batch of all the jobs, or else one job with a draft of up to its `most_drafted`. If a batch of several jobs
  // fails, none has an outcome, and each tries again alone.
  std::vector<Outcome> decode(std::vector<Job*> jobs, std::span<const size_t> most_drafted);
  // After a decode of this length, for all the jobs that are decoding, whether or not they were in it.
  static void share_time(std::span<Job* const> replies, double seconds);
  // Sends the rest of the reply of a job that has ended, which may change how it has.
  static Ending close_reply(Job& job, Ending ending) { return job.generation.edit().close(ending); }

  Pacing pacing() const;
  const CostModel& cost() const { return cost_; }

 private:
  Result<> prefill_image(Job& job, TokenSpan cells);
  std::optional<Outcome> decode_one(std::span<Job* const> jobs, std::span<const size_t> most_drafted);
  std::vector<Outcome> decode_together(std::span<Job* const> jobs);
  Outcome decode_with_draft(Job& job, TokenSpan draft, size_t& accepted);
  Outcome sample(Job& job, size_t row);
  void ran_infill(double seconds);

  engine::Context& context_;
  engine::Projector* projector_;
  SlotPool& slots_;
  Drafter drafter_;
  const size_t longest_chunk_;
  ChunkSize chunks_[3];  // by ChunkUse
  CostModel cost_;
  size_t chunks_run_ = 0;
  double decode_credit_ = 0;
  double hurried_seconds_ = 0;  // as in Pacing
  std::optional<Stopwatch> since_infill_;
  double owed_to_batch_ = 0;  // seconds that drafts have taken from other replies, and shared batches have yet to match
  size_t draft_turn_ = 0;     // which reply is asked for a draft first
};

}  // namespace hearth::scheduler
