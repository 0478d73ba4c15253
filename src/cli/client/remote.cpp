#include "cli/client/remote.h"

#include <curl/curl.h>

#include <memory>

#include "base/clock.h"
#include "cli/terminal/inert_text.h"
#include "models/io/json.h"

namespace hearth::cli {
namespace {

constexpr long kConnectSeconds = 15;
constexpr int kPollMilliseconds = 20;
constexpr double kModelListSeconds = 60;
constexpr size_t kLargestShortBody = size_t{4} << 20;

template <class T, class Free>
auto owned(T* pointer, Free free) {
  return std::unique_ptr<T, Free>(pointer, free);
}

struct Transfer {
  CURL* curl;
  const Receiver& receiver;
  std::string refusal;
  bool closed = false;

  long status() const {
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
  }
};

size_t on_body(char* data, size_t /*one*/, size_t size, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  if (transfer.status() != 200) return transfer.refusal.append(data, size).size() <= kLargestShortBody ? size : 0;
  transfer.closed = transfer.closed || !transfer.receiver({data, size});
  return size;
}

bool is_loopback(const std::string& url) {
  const auto parsed = owned(curl_url(), curl_url_cleanup);
  char* host = nullptr;
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return false;
  if (curl_url_get(parsed.get(), CURLUPART_HOST, &host, 0) != CURLUE_OK) return false;
  const std::string name = owned(host, curl_free).get();
  return name == "localhost" || name == "127.0.0.1" || name == "[::1]";
}

// Through the multi interface, since only that lets a wait be ended at once.
CURLcode perform(Transfer& transfer) {
  const auto multi = owned(curl_multi_init(), curl_multi_cleanup);
  curl_multi_add_handle(multi.get(), transfer.curl);
  int running = 0;
  while (curl_multi_perform(multi.get(), &running) == CURLM_OK && running > 0 && !transfer.closed) {
    curl_multi_poll(multi.get(), nullptr, 0, kPollMilliseconds, nullptr);
    transfer.closed = !transfer.receiver({});
  }
  int queued = 0;
  const CURLMsg* done = curl_multi_info_read(multi.get(), &queued);
  const CURLcode code = done != nullptr ? done->data.result : CURLE_FAILED_INIT;
  curl_multi_remove_handle(multi.get(), transfer.curl);
  return code;
}

std::string describe_refusal(const Remote& remote, std::string_view path, long status, const std::string& body) {
  if (status == 401) {
    return fmt::format("the server at {} {}; give --api-key, or set HEARTH_API_KEY", remote.base_url(),
                       remote.api_key.empty() ? "needs a key" : "refused the key");
  }
  if (status == 503 && path == "/v1/models") {
    return fmt::format("the server at {} is still loading its model; try again shortly", remote.base_url());
  }
  const models::Json parsed = models::parse_json(body);
  const models::Json& error = models::member(parsed, "error");
  const std::string reason = models::text_of(error.is_object() ? models::member(error, "message") : error);
  return fmt::format("{}{} answered with status {}{}{}", remote.base_url(), path, status, reason.empty() ? "" : ": ",
                     inert_line(reason));
}

}  // namespace

std::string Remote::base_url() const {
  std::string base = url.find("://") == std::string::npos ? "http://" + url : url;
  while (base.ends_with('/')) base.pop_back();
  if (base.ends_with("/v1")) base.resize(base.size() - 3);
  return base;
}

Result<void, Failure> send(const Remote& remote, std::string_view path, const std::string& body,
                           const Receiver& receiver) {
  const auto failure = [](std::string message, bool taken = false) {
    return tl::unexpected(Failure{std::move(message), taken});
  };
  if (remote.api_key.find_first_of("\r\n") != std::string::npos) return failure("the API key holds a line break");
  const auto handle = owned(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  if (curl == nullptr) return failure("libcurl cannot start");
  const auto headers = owned(curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  // Otherwise libcurl asks for leave to send a large body, and waits.
  curl_slist_append(headers.get(), "Expect:");
  if (!remote.api_key.empty()) curl_slist_append(headers.get(), ("Authorization: Bearer " + remote.api_key).c_str());

  const std::string url = remote.base_url().append(path);
  Transfer transfer{curl, receiver};
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "hearth");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  // A proxy cannot reach this machine's loopback.
  if (is_loopback(url)) curl_easy_setopt(curl, CURLOPT_PROXY, "");
  if (!body.empty()) {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.data());
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
  }

  const CURLcode code = perform(transfer);
  if (transfer.closed) return {};
  const long status = transfer.status();
  if (status == 0) {
    return failure(fmt::format("no server answers at {} ({}); start one with `hearth serve MODEL`, or give --url",
                               remote.base_url(), curl_easy_strerror(code)));
  }
  if (status != 200) return failure(describe_refusal(remote, path, status, transfer.refusal));
  if (code == CURLE_OK) return {};
  return failure(fmt::format("the server at {} went away ({})", remote.base_url(), curl_easy_strerror(code)), true);
}

Result<ServedModel> ask_model(const Remote& remote) {
  std::string body;
  const Stopwatch waited;
  const auto sent = send(remote, "/v1/models", "", [&](std::string_view bytes) {
    return body.append(bytes).size() <= kLargestShortBody && waited.seconds() < kModelListSeconds;
  });
  if (!sent) return fail("{}", sent.error().message);
  const models::Json list = models::parse_json(body);
  const models::Json& data = models::member(list, "data");
  if (data.is_array() && !data.empty()) {
    ServedModel model{models::text_of(models::member(data.front(), "id")),
                      models::count_of(models::member(data.front(), "max_model_len")).value_or(0)};
    if (!model.name.empty()) return model;
  }
  return fail("{}/v1/models lists no model; is that the right address?", remote.base_url());
}

}  // namespace hearth::cli
