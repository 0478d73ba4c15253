// The HTTP server, on threads of its own. It listens from the start, and answers 503 until it is given its models. For
// the main thread.
#pragma once

#include <memory>
#include <string>

#include "api/options.h"
#include "service/fleet.h"

namespace hearth::api {

class Server {
 public:
  static Result<std::unique_ptr<Server>> listen(const ServerOptions& options);
  // Waits for the open requests, so stop the fleet first.
  ~Server();

  // Call it once. The fleet must outlive the server.
  void serve(service::Fleet& fleet);
  // From now on the readiness check fails. It is drained once the balancer has had time to see that, and no request is
  // open. `POST /v1/drain` does the same.
  void drain();
  bool is_drained() const;
  std::string url() const;

 private:
  struct Parts;
  explicit Server(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace hearth::api
