// Lets each client make so many requests in any one minute. Safe from any thread.
#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <string>

namespace hearth::api {

class RateLimit {
 public:
  // Zero: no limit.
  explicit RateLimit(size_t per_minute) : per_minute_(per_minute) {}

  // Counts a request and returns zero, or returns the seconds after which it would be counted. `now` is in seconds.
  size_t take(const std::string& client, double now);

 private:
  const size_t per_minute_;
  std::mutex mutex_;
  std::map<std::string, std::deque<double>> taken_;  // oldest first, and never empty
  double swept_ = 0;
};

}  // namespace hearth::api
