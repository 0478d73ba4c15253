// Scripts with which shells complete Hearth's commands and flags. Safe from any thread.
#pragma once

#include "cli/flags/command.h"

namespace hearth::cli {

enum class Shell { bash, zsh, fish };

std::string completions(const Usage& root, Shell shell);

}  // namespace hearth::cli
