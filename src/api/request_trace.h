// One request's file under --trace. It is written as the request arrives, so that a crash leaves it, and again once
// both the response and the model have let go of it. Safe from any thread.
#pragma once

#include <mutex>

#include "api/http/listener.h"
#include "api/json/body.h"
#include "service/trace_folder.h"

namespace hearth::api {

class RequestTrace : public std::enable_shared_from_this<RequestTrace> {
 public:
  using IsDeleted = std::function<bool(const Hash& conversation)>;

  RequestTrace(std::shared_ptr<service::TraceFolder> folder, const HttpRequest& request, const std::string& body);
  ~RequestTrace();

  // For each of the request's jobs. `is_deleted` must work for as long as the trace lasts.
  scheduler::Witness witness(IsDeleted is_deleted);
  // Records the response, and what its stream will write.
  void watch(HttpResponse& response);

 private:
  const std::shared_ptr<service::TraceFolder> folder_;
  const std::string stem_;
  io::Path first_file_;
  std::mutex mutex_;
  std::unique_ptr<Json> record_;
  std::string sent_;
  Hash conversation_;
  IsDeleted is_deleted_;
};

}  // namespace hearth::api
