// `hearth serve`. For the main thread.
#pragma once

#include "api/server.h"

namespace hearth::cli {

struct ServeOptions {
  std::optional<std::string> model;  // nothing: the default
  std::vector<std::string> more_models;
  service::FleetOptions fleet;
  std::filesystem::path chat_folder;
  api::ServerOptions server;
  service::Options service;
};

// Runs until SIGINT or SIGTERM, or until it is drained, and then saves the cache.
Result<> serve(ServeOptions options);

}  // namespace hearth::cli
