// `hearth launch`. For the main thread.
#pragma once

#include <string>
#include <vector>

#include "cli/client/remote.h"

namespace hearth::cli {

struct LaunchOptions {
  std::string client;  // one of launchable_clients(), or empty with `print`
  bool print = false;
  Remote remote;
  std::vector<std::string> arguments;
};

std::vector<std::string> launchable_clients();

// Replaces this process with the client, pointed at the server. Returns only if that fails.
// With `print`, prints the settings that any other client needs instead.
Result<> launch(const LaunchOptions& options);

}  // namespace hearth::cli
