// Decides when a job's state is worth a snapshot, and journals its reply. For the model's thread.
#pragma once

#include "chat/prompt/prompter.h"
#include "scheduler/flusher.h"
#include "scheduler/infill_states.h"
#include "scheduler/job.h"
#include "scheduler/policy.h"

namespace hearth::scheduler {

class Checkpointer {
 public:
  Checkpointer(cache::Cache& cache, InfillStates& infills, Flusher& flusher, chat::Journal& journal,
               const chat::Prompter& prompter, const Policy& policy)
      : cache_(cache), infills_(infills), flusher_(flusher), journal_(journal), prompter_(prompter), policy_(policy) {}

  // The job's slot has just become ready, for the first time or again. Plans the snapshots of its prefill. Returns the
  // hit, with any reason that it finds why the hit is not longer.
  cache::Hit admitted(Job& job, cache::Hit hit);
  // Adds a snapshot that another job waits for to the plan, unless one there already serves the place.
  static void plan_snapshot(Job& job, const Mark& mark);
  // The job's slot has grown, and the job goes on.
  void advanced(Job& job);
  // Keeps the state and the reply of a job as they stand.
  void record_progress(Job& job);
  // The job is about to lose its slot before it is done.
  void preempted(Job& job);
  // Its reply has been closed.
  void finished(Job& job, Ending ending);

  // As in JobView, for a job that has a slot.
  size_t until_snapshot(const Job& job) const;

 private:
  void plan_infill(Job& job);
  void save_if_matchable(Job& job);
  void save(Job& job, Retention retention);
  void journal(Job& job, bool interrupted);

  cache::Cache& cache_;
  InfillStates& infills_;
  Flusher& flusher_;
  chat::Journal& journal_;
  const chat::Prompter& prompter_;
  const Policy policy_;
};

}  // namespace hearth::scheduler
