// Shows a long job on standard error: a bar on a terminal, and otherwise a log line now and then. A job that ends
// within a moment shows nothing. For one thread at a time.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

namespace indicators {
class ProgressBar;
}

namespace hearth::models {

class Progress {
 public:
  // `done` is what an earlier run achieved, which does not count towards the rate.
  Progress(std::string label, uint64_t total, uint64_t done = 0);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void set(uint64_t done);
  void add(uint64_t bytes) { set(done_ + bytes); }

 private:
  using Clock = std::chrono::steady_clock;

  void show();

  std::string label_;
  uint64_t total_;
  uint64_t done_at_start_;
  uint64_t done_;
  bool on_terminal_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point shown_ = started_;
  std::unique_ptr<indicators::ProgressBar> bar_;
};

}  // namespace hearth::models
