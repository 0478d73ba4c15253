// The model's thread and its queue. Each step is three calls: schedule() chooses, the ModelRunner runs, and the
// Scheduler records what came of it. The public methods are safe from any thread.
#pragma once

#include <thread>

#include "explain/miss_explainer.h"
#include "explain/status_board.h"
#include "scheduler/checkpointer.h"
#include "scheduler/inbox.h"
#include "scheduler/model_runner.h"
#include "scheduler/sharing.h"

namespace hearth::scheduler {

class Scheduler {
 public:
  // These must outlive the Scheduler. Until stop(), only its thread may use the first four.
  struct Parts {
    engine::Context& context;
    cache::Cache& cache;
    Flusher& flusher;
    explain::MissExplainer& explainer;
    chat::Journal& journal;
    const chat::Prompter& prompter;
    explain::StatusBoard& board;
    engine::Projector* projector = nullptr;
    Sharing* sharing = nullptr;
  };
  // Makes the background job, if any, that follows a complete reply. Called on the model's thread.
  using Successor = std::function<std::unique_ptr<Job>(const Job& done)>;
  // Makes the next background job that brings lost state back, if there is one. Called on the model's thread.
  using NextRewarm = std::function<std::unique_ptr<Job>()>;

  // `upkeep` holds background jobs. Those, and rewarms, start once no request has come for a few seconds.
  Scheduler(const Parts& parts, const Policy& policy, Successor successor, NextRewarm next_rewarm,
            std::list<std::unique_ptr<Job>> upkeep);
  ~Scheduler() { stop(); }

  // False after stop().
  bool submit(std::unique_ptr<Job> job) { return inbox_.submit(std::move(job)); }
  // Jobs that were submitted during this step, and so are not on the board yet.
  size_t undelivered_jobs() const { return inbox_.undelivered_jobs(); }
  // A client that interrupts a reply sends its next request at once, before the job has seen the interrupt. If these
  // messages go on from a job that is still here, this returns once that job's reply so far is in the journal.
  void journal_replies_before(const std::vector<chat::Message>& messages);
  // These three wait for the step that is running, and give nothing after stop(). A forecast lacks its prompt's text.
  std::optional<explain::Forecast> forecast(const Request& request, const chat::Prompt& prompt);
  std::optional<std::vector<explain::SnapshotNode>> snapshots(const PersonId& person);
  std::optional<Result<>> clear_cache();
  // As in Service.
  std::optional<bool> let_go(const std::unordered_set<Hash>& conversations);
  // Ends every job after the step that is running, and returns once all state is on disk.
  void stop();

 private:
  // scheduler_loop.cpp: the queue's life.
  void run();
  // False if there was nothing to do.
  bool step();
  bool uses_cache(const Job& job) const { return policy_.uses_cache() && !job.prompt.infill; }
  void look_for_state(Job& job);
  void advance_restore(Job& job, double seconds);
  JobView view_of(const Job& job, bool may_admit);
  void admit(Job& job, const Admit& admission, std::span<Job* const> queue);
  void preempt(Job& job);
  void record(Outcome outcome);
  void after_batch(double seconds);
  void finish(Job& job, Ending ending, std::string detail = {});
  void finish_cancelled();
  void queue_successor(const Job& done);

  // scheduler.cpp: what other threads are told.
  std::optional<explain::Explanation> explain_miss(const Request& request, const chat::Prompt& prompt,
                                                   const cache::Hit& hit);
  void report_end(const Job& job, const explain::RequestReport& report);
  void publish();

  const Parts parts_;
  const Policy policy_;
  const Successor successor_;
  const NextRewarm next_rewarm_;
  const Limits limits_;
  InfillStates infills_;
  SlotPool slots_;
  ModelRunner runner_;
  Checkpointer checkpointer_;
  std::list<std::unique_ptr<Job>> jobs_;    // oldest first
  std::list<std::unique_ptr<Job>> upkeep_;  // not yet in the queue
  Stopwatch quiet_;                         // since the last request ended
  double last_step_seconds_ = 0;
  explain::Stats counts_;
  const uint64_t computed_before_ = counts_.computed_tokens;  // by an earlier load of the model
  std::vector<std::string> reported_slow_;  // the operations that have been logged as having no kernel
  Inbox inbox_;
  std::thread thread_;
};

}  // namespace hearth::scheduler
