// The command line. For the main thread.
#pragma once

namespace hearth::cli {

// Parses the command line, runs the subcommand and returns the exit code.
int run(int argc, char** argv);

}  // namespace hearth::cli
