#pragma once

#include <future>
#include <list>
#include <thread>
#include <unordered_set>

#include "scheduler/board.h"
#include "scheduler/inspector.h"
#include "scheduler/stepper.h"

namespace hearth::scheduler {

// The one thread that owns the model. It keeps the queue, seats what fits, and has the Stepper run it.
class Scheduler {
 public:
  // What it is given, but for the board, is for its thread alone until stop().
  Scheduler(engine::Context& context, cache::Cache& cache, Keeper& keeper, Inspector& inspector, Board& board,
            const Policy& policy);
  ~Scheduler() { stop(); }

  // These are safe from any thread. After stop(), submit() returns false.
  bool submit(std::unique_ptr<Job> job);
  size_t unseen() const;  // jobs that were submitted during this step
  // A client that interrupts a reply sends its next request at once, before the job has seen the interrupt. If these
  // messages go on from a job that is still here, this returns once that job's reply so far is in the journal.
  void journal_replies_before(const std::vector<chat::Message>& messages);
  // These three wait for the step that is running, and give nothing after stop(). A forecast lacks its prompt's text.
  std::optional<Forecast> forecast(const Request& request, const chat::Prompt& prompt);
  std::optional<std::vector<SnapshotNode>> snapshots();
  std::optional<Result<>> clear_cache();
  // Ends every job after the step that is running, and returns once all state is on disk.
  void stop();

 private:
  template <class Errand>
  auto between_steps(Errand errand) -> std::optional<decltype(errand())>;
  void run();
  bool wait_for_work();
  void finish_cancelled();
  void tend();
  void switch_background();
  void seat_waiting();
  void seat(Job& job);
  void fail_seating(Job& job, const Error& error);
  bool has_room_for(const Job& job, size_t to_compute) const;
  bool waits_for_twin(const Job& job, size_t cached);
  std::optional<Explanation> explain(const Request& request, const chat::Prompt& prompt, const Start& start);
  void finish(Job& job, Ending ending, std::string detail = {});
  std::vector<Job*> seated();
  void publish();

  engine::Context& context_;
  cache::Cache& cache_;
  Keeper& keeper_;
  Inspector& inspector_;
  Board& board_;
  const Policy policy_;
  Seating seating_;
  Stepper stepper_;
  std::list<std::unique_ptr<Job>> jobs_;      // oldest first
  std::list<std::unique_ptr<Job>> set_back_;  // background jobs, which are in jobs_ only alone
  Stopwatch quiet_;                           // since the last request ended
  Stats counts_;
  std::vector<std::string> reported_slow_;

  mutable std::mutex mutex_;
  std::condition_variable submitted_;
  std::list<std::unique_ptr<Job>> inbox_;
  std::vector<std::packaged_task<void()>> errands_;
  std::unordered_multiset<Hash> open_;  // the history keys of the requests that have yet to be journalled whole
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace hearth::scheduler
