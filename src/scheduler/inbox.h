// What other threads hand to the model's thread: jobs, tasks to run between two steps, and the order to stop.
// Safe from any thread.
#pragma once

#include <condition_variable>
#include <future>
#include <list>
#include <unordered_set>

#include "scheduler/job.h"

namespace hearth::scheduler {

class Inbox {
 public:
  struct Delivery {
    std::list<std::unique_ptr<Job>> jobs;
    std::vector<std::packaged_task<void()>> tasks;
    bool closed = false;  // nothing will follow
  };

  // False once it is closed.
  bool submit(std::unique_ptr<Job> job);
  // Has the model's thread run `task`, and waits for that. Gives nothing once it is closed.
  template <class Task>
  auto call(Task task) -> std::optional<decltype(task())> {
    std::optional<decltype(task())> result;
    run([&] { result = task(); });
    return result;
  }
  void close();
  size_t undelivered_jobs() const;

  // Whether a job that was submitted and has not been journalled whole has one of these as its Prompt::thread_key.
  bool has_open(std::span<const Hash> keys) const;
  bool has_open() const;

  // These two are for the model's thread. take() waits up to `timeout` for something to arrive.
  Delivery take(std::chrono::milliseconds timeout);
  void journalled(const Job& job);

 private:
  void run(std::function<void()> task);

  mutable std::mutex mutex_;
  std::condition_variable arrived_;
  Delivery next_;
  std::unordered_multiset<Hash> open_;
};

}  // namespace hearth::scheduler
