// Logs refused requests, at a bounded rate. A line has the route, the status and the field, and never the error's
// message, which may quote the client's text. Safe from any thread.
#pragma once

#include <atomic>

#include "api/http/listener.h"
#include "api/rate_limit.h"
#include "base/clock.h"

namespace hearth::api {

class RefusalLog {
 public:
  // Does nothing unless the response is a refusal.
  void note(std::string_view method, std::string_view path, const HttpResponse& response);

 private:
  static constexpr size_t kLinesAMinute = 30;

  const Stopwatch age_;
  RateLimit rate_{kLinesAMinute};
  std::atomic<size_t> unlogged_ = 0;
};

}  // namespace hearth::api
