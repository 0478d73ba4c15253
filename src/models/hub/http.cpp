#include "models/hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <cctype>
#include <memory>
#include <thread>

#include "base/log.h"
#include "base/platform.h"

namespace hearth::models {
namespace {

constexpr long kConnectSeconds = 15;
// A mirror that fetches on demand can be silent this long before a large file.
constexpr long kStallSeconds = 120;
constexpr std::chrono::milliseconds kFirstPause{250};
constexpr std::chrono::seconds kLongestPause{300};

struct Transfer {
  CURL* curl;
  uint64_t from;
  const BodySink& sink;
  uint64_t received = 0;
};

long status_of(CURL* curl) {
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  return status;
}

size_t on_body(char* data, size_t /*one*/, size_t size, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  const long status = status_of(transfer.curl);
  if (!transfer.sink || (status != 200 && status != 206)) return size;
  const uint64_t offset = (status == 206 ? transfer.from : 0) + transfer.received;
  transfer.received += size;
  return transfer.sink(offset, std::as_bytes(std::span(data, size))) ? size : 0;
}

// Only the curl program reads these variables; the library does not.
void trust_configured_roots(CURL* curl) {
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    if (const auto bundle = env(name)) curl_easy_setopt(curl, CURLOPT_CAINFO, bundle->c_str());
  }
  if (const auto folder = env("SSL_CERT_DIR")) curl_easy_setopt(curl, CURLOPT_CAPATH, folder->c_str());
}

}  // namespace

Result<HttpResponse> http_fetch(const HttpRequest& request, const BodySink& sink) {
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  if (curl == nullptr) return fail("libcurl cannot start");
  Transfer transfer{curl, request.from, sink};
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, request.url.starts_with("http:") ? "http,https" : "https");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "hearth");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kStallSeconds);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 1L << 19);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOBODY, request.head ? 1L : 0L);
  if (request.from > 0) curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-", request.from).c_str());
  if (!request.token.empty()) {
    // Given this way, libcurl withholds it once a redirect changes the host, the port or the scheme.
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }
  trust_configured_roots(curl);

  if (const CURLcode code = curl_easy_perform(curl); code != CURLE_OK) return fail("{}", curl_easy_strerror(code));
  HttpResponse response{status_of(curl)};
  curl_header* link = nullptr;
  if (curl_easy_header(curl, "Link", 0, CURLH_HEADER, -1, &link) == CURLHE_OK) response.link = link->value;
  long redirects = 0;
  const char* url = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_COUNT, &redirects);
  curl_easy_getinfo(curl, CURLINFO_EFFECTIVE_URL, &url);
  if (redirects > 0 && url != nullptr) response.url = url;
  curl_off_t seconds = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &seconds);
  response.retry_after = std::chrono::seconds(seconds);
  return response;
}

void back_off(int failures, std::chrono::seconds asked) {
  const std::chrono::seconds wait = std::min(asked, kLongestPause);
  if (wait.count() > 0) log::info("the hub is busy; trying again in {} s", wait.count());
  std::this_thread::sleep_for(std::max<std::chrono::milliseconds>(wait, kFirstPause * (1 << failures)));
}

std::string escape_path(std::string_view path) {
  std::string escaped;
  for (const unsigned char c : path) {
    const bool is_plain =
        (c < 128 && std::isalnum(c) != 0) || std::string_view("/-._~").find(c) != std::string_view::npos;
    escaped += is_plain ? std::string(1, c) : fmt::format("%{:02X}", c);
  }
  return escaped;
}

}  // namespace hearth::models
