// Where the scheduler posts what it is doing, so that nobody has to wait for a step to see it. Safe from any thread.
#pragma once

#include <deque>
#include <functional>
#include <mutex>

#include "explain/reports.h"
#include "explain/stats.h"

namespace hearth::explain {

inline constexpr size_t kRecentTurns = 100;

class StatusBoard {
 public:
  using Observer = std::function<void(const RequestReport&)>;

  void post(const Stats& stats, std::vector<RequestReport> running);
  void ended(const RequestReport& report);
  // Of the turns that have ended, any of which may quote a conversation that has been deleted.
  void hide_excerpts();
  void observe(Observer observer);

  Stats stats() const;
  Activity activity() const;

 private:
  mutable std::mutex mutex_;
  Stats stats_;
  std::vector<RequestReport> running_;
  std::deque<RequestReport> recent_;
  std::mutex observer_mutex_;  // apart, so that an observer may read the board
  Observer observer_;
};

}  // namespace hearth::explain
