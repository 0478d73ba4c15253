// HTTP requests to a model hub, and the pause between retries. Safe from any thread.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/result.h"

namespace hearth::models {

struct HttpRequest {
  std::string url;
  std::string token;  // Sent to the URL's own host and port, and to no other that it redirects to.
  uint64_t from = 0;  // A wish: the server may send the whole body regardless.
  bool head = false;
};

struct HttpResponse {
  long status = 0;
  std::string url;   // Where the redirects ended. Empty if there were none.
  std::string link;  // The Link header.
  std::chrono::seconds retry_after{};

  // Whether the same request may succeed later.
  bool is_transient() const { return status == 408 || status == 429 || status >= 500; }
};

// Tries in a row that may bring nothing.
inline constexpr int kMaxAttempts = 4;

// Sleeps before another try: twice as long after each failure, or as long as the server asked, up to five minutes.
void back_off(int failures, std::chrono::seconds asked);

// Takes a piece of a successful response's body, which lies at `offset` in the whole. False ends the transfer.
using BodySink = std::function<bool(uint64_t offset, std::span<const std::byte> bytes)>;

// Follows redirects. Any status is a response; a failure is a transfer that broke, stalled or was ended.
Result<HttpResponse> http_fetch(const HttpRequest& request, const BodySink& sink = {});

}  // namespace hearth::models
