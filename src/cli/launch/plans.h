// How each coding agent is pointed at a server. Every plan is a layer over the user's configuration. For the main
// thread.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace hearth::cli {

struct Endpoint {
  std::string url;  // without /v1
  std::string model;
  int64_t context_tokens = 0;
  std::string api_key;  // never put among the arguments, which every user of the machine can see
  bool lacks_tools = false;
};

// Clients keep this much of the context free, and their own figure would fill a small one.
int64_t reply_tokens(const Endpoint& endpoint);

struct LaunchPlan {
  std::vector<std::string> arguments;  // go before the user's
  std::string subcommand;              // goes first, unless the user's arguments begin with one
  std::map<std::string, std::string> environment;
  std::map<std::filesystem::path, std::string> files;  // in Hearth's own folder, and not yet written
};

struct Client {
  std::string_view program;
  std::string_view install;  // the command that installs it
  Result<LaunchPlan> (*plan)(const Endpoint&);
  int64_t opening_tokens = 0;  // its system text and tools in Qwen3.5's vocabulary, as `make test-clients` finds them
  int64_t least_context = 0;   // it refuses a model with less
};

std::span<const Client> clients();

}  // namespace hearth::cli
