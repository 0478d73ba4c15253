// The events of one request, from the model's thread to one reader. A slow reader never holds up the writer. Safe from
// any thread.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "scheduler/request.h"

namespace hearth::scheduler {

class Stream {
 public:
  Stream(uint64_t uid, size_t prompt_tokens, size_t stabilized_lines)
      : uid_(uid), prompt_tokens_(prompt_tokens), stabilized_lines_(stabilized_lines) {}

  uint64_t uid() const { return uid_; }
  size_t prompt_tokens() const { return prompt_tokens_; }
  size_t stabilized_lines() const { return stabilized_lines_; }

  void push(Event event);
  // All that has arrived, waiting up to `timeout` for the first.
  std::vector<Event> take(std::chrono::milliseconds timeout);

  // Stops the work after the step that is running.
  void cancel() { cancelled_ = true; }
  bool cancelled() const { return cancelled_; }

 private:
  const uint64_t uid_;
  const size_t prompt_tokens_;
  const size_t stabilized_lines_;
  std::atomic<bool> cancelled_ = false;
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::vector<Event> events_;
};

}  // namespace hearth::scheduler
