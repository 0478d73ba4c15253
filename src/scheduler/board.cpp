#include "scheduler/board.h"

namespace hearth::scheduler {
namespace {

constexpr size_t kRecentTurns = 100;

}  // namespace

void Board::post(const Stats& stats, std::vector<Turn> running) {
  const std::lock_guard lock(mutex_);
  stats_ = stats;
  running_ = std::move(running);
}

void Board::ended(const Turn& turn) {
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(running_, [&](const Turn& running) { return running.uid == turn.uid; });
    recent_.push_back(turn);
    if (recent_.size() > kRecentTurns) recent_.pop_front();
  }
  const std::lock_guard lock(observer_mutex_);
  if (observer_) observer_(turn);
}

void Board::observe(Observer observer) {
  const std::lock_guard lock(observer_mutex_);
  observer_ = std::move(observer);
}

Stats Board::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

Activity Board::activity() const {
  const std::lock_guard lock(mutex_);
  return {running_, {recent_.begin(), recent_.end()}};
}

}  // namespace hearth::scheduler
