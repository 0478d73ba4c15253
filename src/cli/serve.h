// `hearth serve`. For the main thread.
#pragma once

#include "api/server.h"
#include "cli/flags/model_settings.h"

namespace hearth::cli {

struct ServeOptions {
  std::vector<ModelSettings> models;  // at least one; all have the same cache
  service::FleetOptions fleet;
  std::filesystem::path chat_folder;
  api::ServerOptions server;
  std::filesystem::path trace_folder;  // empty: no trace
  uint64_t trace_bytes = kGiB;
};

// Runs until SIGINT or SIGTERM, or until it is drained, and then saves the cache.
Result<> serve(ServeOptions options);

}  // namespace hearth::cli
