#include "explain/status_board.h"

namespace hearth::explain {

void StatusBoard::post(const Stats& stats, std::vector<RequestReport> running) {
  const std::lock_guard lock(mutex_);
  stats_ = stats;
  running_ = std::move(running);
}

void StatusBoard::ended(const RequestReport& report) {
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(running_, [&](const RequestReport& running) { return running.uid == report.uid; });
    recent_.push_back(report);
    if (recent_.size() > kRecentTurns) recent_.pop_front();
  }
  const std::lock_guard lock(observer_mutex_);
  if (observer_) observer_(report);
}

void StatusBoard::hide_excerpts() {
  const std::lock_guard lock(mutex_);
  for (RequestReport& report : recent_) {
    if (report.miss) report.miss->hide_excerpts();
  }
}

void StatusBoard::observe(Observer observer) {
  const std::lock_guard lock(observer_mutex_);
  observer_ = std::move(observer);
}

Stats StatusBoard::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

Activity StatusBoard::activity() const {
  const std::lock_guard lock(mutex_);
  return {running_, {recent_.begin(), recent_.end()}};
}

}  // namespace hearth::explain
