// One transfer through libcurl, with the settings that all of Hearth's share. For one thread.
#pragma once

#include <curl/curl.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/result.h"

namespace hearth::io {

class Curl {
 public:
  // Takes a piece of a body, whatever its status. While nothing arrives it is called every few milliseconds with an
  // empty one. False ends the transfer, which then fails.
  using Receiver = std::function<bool(std::string_view bytes)>;

  // It trusts the roots that SSL_CERT_FILE, CURL_CA_BUNDLE and SSL_CERT_DIR name, and follows no redirect.
  static Result<Curl> open(const std::string& url);

  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(handle_.get(), option, value);
  }
  void add_header(const std::string& line);
  // Open connections, which one transfer after another can use.
  using Connections = std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)>;
  static Connections no_connections() { return {curl_multi_init(), curl_multi_cleanup}; }
  Result<> perform(const Receiver& receiver, const Connections& multi = no_connections());

  template <class Value>
  Value info(CURLINFO what) const {
    Value value{};
    curl_easy_getinfo(handle_.get(), what, &value);
    return value;
  }
  // Zero until a server has answered.
  long status() const { return info<long>(CURLINFO_RESPONSE_CODE); }
  // Of the last response. Empty if it had none.
  std::string header(const char* name) const;

 private:
  Curl() = default;

  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{curl_easy_init(), curl_easy_cleanup};
};

// For a part of a URL.
std::string url_escape(std::string_view text);
// The same for each part between slashes.
std::string url_escape_path(std::string_view path);

// Whether the URL names this machine by its loopback name or address.
bool is_loopback_url(const std::string& url);

}  // namespace hearth::io
