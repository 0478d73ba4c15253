// The page that `man hearth` shows. Safe from any thread.
#pragma once

#include "cli/flags/command.h"

namespace hearth::cli {

// In roff, with the macros of man(7).
std::string man_page(const Usage& root, std::string_view version);

}  // namespace hearth::cli
