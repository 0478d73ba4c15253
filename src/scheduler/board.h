#pragma once

#include <deque>
#include <functional>
#include <mutex>

#include "scheduler/reports.h"
#include "scheduler/stats.h"

namespace hearth::scheduler {

// Where the scheduler posts what it is doing, so that nobody has to wait for a step to see it. Safe from any thread.
class Board {
 public:
  using Observer = std::function<void(const Turn&)>;

  void post(const Stats& stats, std::vector<Turn> running);
  void ended(const Turn& turn);
  void observe(Observer observer);

  Stats stats() const;
  Activity activity() const;

 private:
  mutable std::mutex mutex_;
  Stats stats_;
  std::vector<Turn> running_;
  std::deque<Turn> recent_;
  std::mutex observer_mutex_;  // apart, so that an observer may read the board
  Observer observer_;
};

}  // namespace hearth::scheduler
