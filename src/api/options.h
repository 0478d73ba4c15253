// The settings of the HTTP server. Plain values, for any thread.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "api/people.h"
#include "base/units.h"
#include "service/trace_folder.h"

namespace hearth::api {

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8000;  // zero: any free one
  // Well inside the 120 s after which the least patient client gives up.
  double keep_alive_seconds = 10;

  std::string api_key;                     // the owner's; empty: none is asked for, unless there are members
  std::vector<Member> members;             // each may see only their own conversations
  size_t rate_limit = 0;                   // prompts a minute, for each member or address; zero: no limit
  std::vector<std::string> cors_origins;   // such as "http://localhost:3000", or "*" for all
  std::vector<std::string> allowed_hosts;  // Host names that a loopback listener takes beside its own, or "*"

  // Agents send screenshots in base64, and keep them in the history. Zero: no limit.
  uint64_t max_request_bytes = 128 * kMiB;
  // From a request's arrival to the end of its reply. Zero: no limit, since one prefill can rightly take an hour.
  double timeout_seconds = 0;
  size_t max_concurrent_requests = 256;  // running and waiting; the next one gets a 503. At least one.

  std::shared_ptr<service::TraceFolder> trace;  // may be null
};

}  // namespace hearth::api
