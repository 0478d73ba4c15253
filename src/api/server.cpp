#include "api/server.h"

#include "api/http/addresses.h"
#include "api/routes.h"
#include "base/log.h"

namespace hearth::api {
namespace {

// Beside those of the requests to the model: idle ones, health checks, and the requests that get a 503.
constexpr size_t kSpareConnections = 512;

}  // namespace

struct Server::Parts {
  ServerOptions options;
  std::optional<Routes> routes;
  std::unique_ptr<HttpListener> listener;  // last, since its threads use the routes
};

Result<std::unique_ptr<Server>> Server::listen(const ServerOptions& options) {
  if (std::ranges::count(options.members, options.api_key, &Member::key) > 0) {
    return fail("the key of --api-key is also in the file of --api-keys; give the owner a key of their own");
  }
  auto listener = HttpListener::bind({.host = options.host,
                                      .port = options.port,
                                      .largest_body = options.max_request_bytes,
                                      .most_connections = options.max_concurrent_requests + kSpareConnections});
  HEARTH_TRY(listener);
  const bool loopback = is_loopback_address((*listener)->address());
  if (!loopback && options.api_key.empty() && options.members.empty()) {
    log::warn(
        "listening on {} without --api-key: anyone who can reach this machine can use the model, so the page, the "
        "explanations and cache management answer on loopback only",
        options.host);
  }

  auto parts = std::make_unique<Parts>();
  parts->options = options;
  Routes& routes = parts->routes.emplace(options, loopback);
  parts->listener = std::move(*listener);
  parts->listener->start(
      {[&routes](const HttpRequest& request) { return routes.answer(request); },
       [&routes](std::string_view path, const HttpError& error) { return routes.turn_away(path, error); }});
  return std::unique_ptr<Server>(new Server(std::move(parts)));
}

Server::Server(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Server::~Server() { parts_->routes->close(); }

void Server::serve(service::Fleet& fleet) { parts_->routes->serve(fleet); }

void Server::drain() { parts_->routes->drain(); }

bool Server::is_drained() const { return parts_->routes->is_drained(); }

std::string Server::url() const {
  const std::string& host = parts_->options.host;
  const bool ipv6 = host.find(':') != std::string::npos;
  return fmt::format("http://{}:{}", ipv6 ? '[' + host + ']' : host, parts_->listener->port());
}

}  // namespace hearth::api
