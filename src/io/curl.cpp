#include "io/curl.h"

#include "base/platform.h"

namespace hearth::io {
namespace {

constexpr long kConnectSeconds = 15;
constexpr int kPollMilliseconds = 20;

template <class T, class Free>
auto owned(T* pointer, Free free) {
  return std::unique_ptr<T, Free>(pointer, free);
}

size_t on_body(char* data, size_t /*one*/, size_t size, void* receiver) {
  return (*static_cast<const Curl::Receiver*>(receiver))({data, size}) ? size : 0;
}

}  // namespace

Result<Curl> Curl::open(const std::string& url) {
  Curl curl;
  if (!curl.handle_) return fail("libcurl cannot start");
  curl.set(CURLOPT_URL, url.c_str());
  // A redirect may not lead from https to http.
  curl.set(CURLOPT_PROTOCOLS_STR, "http,https");
  curl.set(CURLOPT_REDIR_PROTOCOLS_STR, url.starts_with("http:") ? "http,https" : "https");
  curl.set(CURLOPT_USERAGENT, "hearth");
  curl.set(CURLOPT_NOSIGNAL, 1L);
  curl.set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  // Only the curl program reads these variables; the library does not.
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    if (const auto bundle = env(name)) curl.set(CURLOPT_CAINFO, bundle->c_str());
  }
  if (const auto folder = env("SSL_CERT_DIR")) curl.set(CURLOPT_CAPATH, folder->c_str());
  return curl;
}

void Curl::add_header(const std::string& line) {
  headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
  set(CURLOPT_HTTPHEADER, headers_.get());
}

// Through the multi interface, since only that lets a wait be ended at once.
Result<> Curl::perform(const Receiver& receiver, const Connections& multi) {
  set(CURLOPT_WRITEFUNCTION, on_body);
  set(CURLOPT_WRITEDATA, &receiver);
  curl_multi_add_handle(multi.get(), handle_.get());
  int running = 0;
  while (curl_multi_perform(multi.get(), &running) == CURLM_OK && running > 0) {
    curl_multi_poll(multi.get(), nullptr, 0, kPollMilliseconds, nullptr);
    if (!receiver({})) break;
  }
  int queued = 0;
  const CURLMsg* done = curl_multi_info_read(multi.get(), &queued);
  const CURLcode code = done != nullptr ? done->data.result : CURLE_ABORTED_BY_CALLBACK;
  curl_multi_remove_handle(multi.get(), handle_.get());
  if (code != CURLE_OK) return fail("{}", curl_easy_strerror(code));
  return {};
}

std::string Curl::header(const char* name) const {
  curl_header* found = nullptr;
  return curl_easy_header(handle_.get(), name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value : "";
}

std::string url_escape(std::string_view text) {
  if (text.empty()) return "";
  return owned(curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free).get();
}

std::string url_escape_path(std::string_view path) {
  std::string escaped;
  for (size_t slash = 0; (slash = path.find('/')) != std::string_view::npos; path.remove_prefix(slash + 1)) {
    escaped += url_escape(path.substr(0, slash)) + '/';
  }
  return escaped + url_escape(path);
}

bool is_loopback_url(const std::string& url) {
  const auto parsed = owned(curl_url(), curl_url_cleanup);
  char* host = nullptr;
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return false;
  if (curl_url_get(parsed.get(), CURLUPART_HOST, &host, 0) != CURLUE_OK) return false;
  const std::string name = owned(host, curl_free).get();
  return name == "localhost" || name == "127.0.0.1" || name == "[::1]";
}

}  // namespace hearth::io
