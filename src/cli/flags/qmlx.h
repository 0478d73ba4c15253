// qMLX's flags and variables, as offers to Hearth's own flags. Each that has no meaning here adds a line to `notes`.
// For the main thread.
#pragma once

#include "cli/flags/command.h"

namespace hearth::cli {

// Call it after adding Hearth's own flags, which then beat these.
void add_qmlx_flags(Command& command, std::vector<std::string>& notes);

Result<> read_qmlx_variables(Command& command, std::vector<std::string>& notes);

}  // namespace hearth::cli
