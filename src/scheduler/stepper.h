#pragma once

#include "scheduler/keeper.h"
#include "scheduler/pace.h"
#include "scheduler/seating.h"

namespace hearth::scheduler {

// A job that a step has brought to its end.
struct Ended {
  Job* job;
  Ending ending;
  std::string detail;
};

// Chooses one batch from the seated jobs, runs it and records what came of it. For the scheduler's thread.
class Stepper {
 public:
  Stepper(engine::Context& context, Seating& seating, Keeper& keeper, const Policy& policy);

  // `seated` is oldest first.
  std::vector<Ended> step(std::span<Job* const> seated);
  const Pace& pace() const { return pace_; }

 private:
  Job* choose_prefill(std::span<Job* const> prefilling, size_t replies) const;
  void prefill(Job& job, ChunkSize& chunk);
  void decode(std::span<Job* const> jobs);
  Result<Tokens> draft_for(Job& job);
  void check_draft(Job& job, TokenSpan draft);
  void record(Job& job, size_t row);
  void conclude(Job& job, std::optional<Ending> ending);
  void fail(Job& job, const Error& error) { ended_.push_back({&job, Ending::failed, error.message}); }

  engine::Context& context_;
  Seating& seating_;
  Keeper& keeper_;
  const Policy policy_;
  const size_t longest_chunk_;
  ChunkSize alone_;
  ChunkSize beside_replies_;
  ChunkSize background_;
  Pace pace_;
  size_t chunks_run_ = 0;
  double decode_credit_ = 0;  // seconds that replies may run before the next chunk of prefill
  std::vector<Ended> ended_;
};

}  // namespace hearth::scheduler
