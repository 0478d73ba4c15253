#include "models/hub/http.h"

#include <algorithm>
#include <thread>

#include "base/log.h"
#include "io/curl.h"

namespace hearth::models {
namespace {

// A mirror that fetches on demand can be silent this long before a large file.
constexpr long kStallSeconds = 120;
constexpr std::chrono::milliseconds kFirstPause{250};
constexpr std::chrono::seconds kLongestPause{300};

}  // namespace

Result<HttpResponse> http_fetch(const HttpRequest& request, const BodySink& sink) {
  auto curl = io::Curl::open(request.url);
  HEARTH_TRY(curl);
  curl->set(CURLOPT_FOLLOWLOCATION, 1L);
  curl->set(CURLOPT_MAXREDIRS, 10L);
  curl->set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl->set(CURLOPT_LOW_SPEED_TIME, kStallSeconds);
  curl->set(CURLOPT_BUFFERSIZE, 1L << 19);
  curl->set(CURLOPT_NOBODY, request.head ? 1L : 0L);
  if (request.from > 0) curl->set(CURLOPT_RANGE, fmt::format("{}-", request.from).c_str());
  if (!request.token.empty()) {
    // Given this way, libcurl withholds it once a redirect changes the host, the port or the scheme.
    curl->set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl->set(CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }

  uint64_t received = 0;
  HEARTH_TRY(curl->perform([&](std::string_view bytes) {
    const long status = curl->status();
    if (!sink || bytes.empty() || (status != 200 && status != 206)) return true;
    const uint64_t offset = (status == 206 ? request.from : 0) + received;
    received += bytes.size();
    return sink(offset, std::as_bytes(std::span(bytes)));
  }));
  const char* url = curl->info<const char*>(CURLINFO_EFFECTIVE_URL);
  return HttpResponse{.status = curl->status(),
                      .url = curl->info<long>(CURLINFO_REDIRECT_COUNT) > 0 && url != nullptr ? url : "",
                      .link = curl->header("Link"),
                      .retry_after = std::chrono::seconds(curl->info<curl_off_t>(CURLINFO_RETRY_AFTER))};
}

void back_off(int failures, std::chrono::seconds asked) {
  const std::chrono::seconds wait = std::min(asked, kLongestPause);
  if (wait.count() > 0) log::info("the hub is busy; trying again in {} s", wait.count());
  std::this_thread::sleep_for(std::max<std::chrono::milliseconds>(wait, kFirstPause * (1 << failures)));
}

}  // namespace hearth::models
