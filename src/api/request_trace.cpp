#include "api/request_trace.h"

#include <fmt/chrono.h>

#include <nlohmann/json.hpp>

#include "api/json/status.h"
#include "base/log.h"

namespace hearth::api {
namespace {

// Any other may hold a secret.
constexpr const char* kTracedHeaders[] = {"user-agent", "content-type", "anthropic-version", "anthropic-beta",
                                          "x-hearth-stabilize"};

std::string new_stem() {
  const auto now = std::chrono::time_point_cast<std::chrono::microseconds>(std::chrono::system_clock::now());
  return fmt::format("{:%Y%m%dT%H%M%S}Z.{:.8}", now, random_id());
}

std::string pretty(const Json& record) { return record.dump(2, ' ', false, Json::error_handler_t::replace) + '\n'; }

}  // namespace

RequestTrace::RequestTrace(std::shared_ptr<service::TraceFolder> folder, const HttpRequest& request,
                           const std::string& body)
    : folder_(std::move(folder)), stem_(new_stem()) {
  Json headers = Json::object();
  for (const char* name : kTracedHeaders) {
    if (request.headers.contains(name)) headers[name] = request.header(name);
  }
  record_ = std::make_unique<Json>(Json{{"versions", versions_json()},
                                        {"route", request.path},
                                        {"headers", headers},
                                        {"request", body},
                                        {"choices", Json::array()}});
  first_file_ = folder_->write(stem_, {}, pretty(*record_));
}

RequestTrace::~RequestTrace() {
  try {
    (*record_)["response"] = std::move(sent_);
    folder_->remove(first_file_);
    const io::Path file = folder_->write(stem_, conversation_, pretty(*record_));
    // Its conversation may have been deleted while the last of the response was on its way.
    if (conversation_ != Hash() && is_deleted_(conversation_)) folder_->remove(file);
  } catch (const std::exception& error) {
    log::write(log::Level::warning, error.what());
  }
}

scheduler::Witness RequestTrace::witness(IsDeleted is_deleted) {
  const std::lock_guard lock(mutex_);
  is_deleted_ = std::move(is_deleted);
  return [self = shared_from_this()](std::string prompt, std::string output, const explain::RequestReport& report) {
    const std::lock_guard guard(self->mutex_);
    self->conversation_ = report.conversation;
    (*self->record_)["choices"].push_back(
        {{"prompt", std::move(prompt)}, {"output", std::move(output)}, {"report", report_json(report)}});
  };
}

void RequestTrace::watch(HttpResponse& response) {
  const std::lock_guard lock(mutex_);
  (*record_)["status"] = response.status;
  sent_ = response.body;
  if (!response.stream) return;
  response.stream = [self = shared_from_this(), stream = std::move(response.stream)](const Write& write) {
    return stream([&](std::string_view text) {
      if (!write(text)) return false;
      const std::lock_guard guard(self->mutex_);
      self->sent_ += text;
      return true;
    });
  };
}

}  // namespace hearth::api
