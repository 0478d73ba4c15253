// The time of day, and a stopwatch. Safe from any thread.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>

namespace hearth {

// Seconds since 1970, for ages that outlive the process.
using UnixTime = int64_t;
using Clock = std::function<UnixTime()>;

inline constexpr int64_t kMinute = 60;
inline constexpr int64_t kHour = 60 * kMinute;
inline constexpr int64_t kDay = 24 * kHour;

inline UnixTime unix_now() { return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()); }

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace hearth
