#include "scheduler/inbox.h"

namespace hearth::scheduler {

bool Inbox::submit(std::unique_ptr<Job> job) {
  std::list<std::unique_ptr<Job>> one;
  one.push_back(std::move(job));
  const std::lock_guard lock(mutex_);
  if (next_.closed) return false;
  open_.insert(one.front()->prompt.thread_key);
  next_.jobs.splice(next_.jobs.end(), one);
  arrived_.notify_one();
  return true;
}

void Inbox::run(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  if (next_.closed) return;
  std::future<void> done = next_.tasks.emplace_back(std::move(task)).get_future();
  lock.unlock();
  arrived_.notify_one();
  done.get();
}

void Inbox::close() {
  const std::lock_guard lock(mutex_);
  next_.closed = true;
  arrived_.notify_one();
}

size_t Inbox::undelivered_jobs() const {
  const std::lock_guard lock(mutex_);
  return next_.jobs.size();
}

bool Inbox::has_open(std::span<const Hash> keys) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(keys, [&](const Hash& key) { return open_.contains(key); });
}

bool Inbox::has_open() const {
  const std::lock_guard lock(mutex_);
  return !open_.empty();
}

Inbox::Delivery Inbox::take(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  const auto has_arrived = [&] { return next_.closed || !next_.jobs.empty() || !next_.tasks.empty(); };
  if (timeout.count() > 0) arrived_.wait_for(lock, timeout, has_arrived);
  return std::exchange(next_, {.closed = next_.closed});
}

void Inbox::journalled(const Job& job) {
  const std::lock_guard lock(mutex_);
  open_.erase(open_.find(job.prompt.thread_key));
}

}  // namespace hearth::scheduler
