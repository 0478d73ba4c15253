#include "api/rate_limit.h"

#include <cmath>

#include "base/clock.h"

namespace hearth::api {

size_t RateLimit::take(const std::string& client, double now) {
  if (per_minute_ == 0) return 0;
  const double expired = now - kMinute;
  const std::lock_guard lock(mutex_);
  if (swept_ <= expired) {
    std::erase_if(taken_, [&](const auto& one) { return one.second.back() <= expired; });
    swept_ = now;
  }
  std::deque<double>& times = taken_[client];
  while (!times.empty() && times.front() <= expired) times.pop_front();
  if (times.size() >= per_minute_) return static_cast<size_t>(std::ceil(times.front() - expired));
  times.push_back(now);
  return 0;
}

}  // namespace hearth::api
