#pragma once

#include "scheduler/job.h"
#include "scheduler/policy.h"

namespace hearth::scheduler {

// Decides when a job's state is worth a snapshot, and when snapshots go to disk. For the scheduler's thread.
class Keeper {
 public:
  Keeper(store::Store& store, cache::Cache& cache, chat::Journal& journal, const chat::Prompter& prompter,
         const Policy& policy)
      : store_(store), cache_(cache), journal_(journal), prompter_(prompter), policy_(policy) {}

  // The job has just been given a slot, for the first time or again.
  void seated(Job& job, Start start);
  // The job's slot has grown, and its reply goes on.
  void stepped(Job& job);
  // How far its slot may go beyond its tokens without passing the place of a snapshot.
  size_t tokens_until_due(const Job& job) const;
  // Takes a snapshot where the job stands, if another request could use it.
  void checkpoint(Job& job);
  // Keeps the state and the reply of a running job, as they stand.
  void record_progress(Job& job);
  // The job is about to lose its slot before it is done.
  void suspended(Job& job);
  // Its reply has been closed.
  void finished(Job& job, Ending ending);

  // Counts compute. Once enough is unsaved, sends the jobs' state to disk.
  void computed(double seconds, std::span<Job* const> seated);
  // Nothing has run for this long.
  void idle(double seconds);
  // Forgets all state and the journal, but for what running jobs hold.
  Result<> clear();
  // Returns once everything is on disk.
  void shut_down();

 private:
  void save(Job& job, cache::Role role);
  void flush(cache::Flush scope);
  bool reload_if_store_changed();

  store::Store& store_;
  cache::Cache& cache_;
  chat::Journal& journal_;
  const chat::Prompter& prompter_;
  const Policy policy_;
  double unsaved_seconds_ = 0;
  bool dirty_ = false;
  bool reload_due_ = false;  // stays set if a reload runs out of memory
  Stopwatch since_upkeep_;
};

}  // namespace hearth::scheduler
