#include "cli/client/remote.h"

#include "base/clock.h"
#include "cli/terminal/inert_text.h"
#include "io/curl.h"
#include "models/io/json.h"

namespace hearth::cli {
namespace {

constexpr double kShortAnswerSeconds = 60;
constexpr size_t kLargestShortBody = size_t{4} << 20;

std::string describe_refusal(const Remote& remote, std::string_view path, long status, const std::string& body) {
  if (status == 401) {
    return fmt::format("the server at {} {}; give --api-key, or set HEARTH_API_KEY", remote.base_url(),
                       remote.api_key.empty() ? "needs a key" : "refused the key");
  }
  if (status == 503 && path == "/v1/models") {
    return fmt::format("the server at {} is still loading its model; try again shortly", remote.base_url());
  }
  const models::Json parsed = io::parse_json<models::Json>(body);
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
  const std::string url = remote.base_url().append(path);
  auto curl = io::Curl::open(url);
  if (!curl) return failure(curl.error().message);
  curl->add_header("Content-Type: application/json");
  // Otherwise libcurl asks for leave to send a large body, and waits.
  curl->add_header("Expect:");
  if (!remote.api_key.empty()) curl->add_header("Authorization: Bearer " + remote.api_key);
  // A proxy cannot reach this machine's loopback.
  if (io::is_loopback_url(url)) curl->set(CURLOPT_PROXY, "");
  if (!body.empty()) {
    curl->set(CURLOPT_POSTFIELDS, body.data());
    curl->set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
  }

  std::string refusal;
  bool closed = false;
  const Result<> done = curl->perform([&](std::string_view bytes) {
    if (!bytes.empty() && curl->status() != 200) return refusal.append(bytes).size() <= kLargestShortBody;
    closed = closed || !receiver(bytes);
    return !closed;
  });
  if (closed) return {};
  const long status = curl->status();
  const std::string cause = done ? "" : done.error().message;
  if (status == 0) {
    return failure(fmt::format("no server answers at {} ({}); start one with `hearth serve MODEL`, or give --url",
                               remote.base_url(), cause));
  }
  if (status != 200) return failure(describe_refusal(remote, path, status, refusal));
  if (done) return {};
  return failure(fmt::format("the server at {} went away ({})", remote.base_url(), cause), true);
}

Result<models::Json> ask_json(const Remote& remote, std::string_view path, const std::string& body) {
  std::string answer;
  const Stopwatch waited;
  const auto sent = send(remote, path, body, [&](std::string_view bytes) {
    return answer.append(bytes).size() <= kLargestShortBody && waited.seconds() < kShortAnswerSeconds;
  });
  if (!sent) return fail("{}", sent.error().message);
  if (waited.seconds() >= kShortAnswerSeconds) return fail("the server at {} does not answer", remote.base_url());
  return io::parse_json<models::Json>(answer);
}

Result<ServedModel> ask_model(const Remote& remote) {
  const auto list = ask_json(remote, "/v1/models");
  HEARTH_TRY(list);
  const models::Json& data = models::member(*list, "data");
  if (data.is_array() && !data.empty()) {
    ServedModel model{models::text_of(models::member(data.front(), "id")),
                      models::count_of(models::member(data.front(), "max_model_len")).value_or(0),
                      models::member(models::member(data.front(), "hearth"), "tools") == false};
    if (!model.name.empty()) return model;
  }
  return fail("{}/v1/models lists no model; is that the right address?", remote.base_url());
}

}  // namespace hearth::cli
