// Makes a failure to write standard output a failure of the command. For the main thread.
#pragma once

#include <functional>

namespace hearth::cli {

// Returns the command's exit code, or 1 if it would be 0 though some of the output was lost.
int with_checked_output(const std::function<int()>& command);

}  // namespace hearth::cli
