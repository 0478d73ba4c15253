// Where flags come from beside the command line: variables, and then the configuration file. For the main thread.
#pragma once

#include "cli/flags/command.h"

namespace hearth::cli {

// Whether a flag of the command may be given in these ways.
using Applies = std::function<bool(const std::string& flag)>;

// HEARTH_CACHE_DIR for --cache-dir, and so on for each of `flags`.
Result<> read_variables(Command& command, const std::vector<std::string>& flags, const Applies& applies);

// Reads the file at `path`, or else the usual one if it is there. The file has the flags of `serve`, and the command
// takes those that it has too. A command that talks to a server is pointed at the one that the file describes.
Result<ConfigFile> read_config(Command& command, Command& serve, std::string path, const Applies& applies);

}  // namespace hearth::cli
