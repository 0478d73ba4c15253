// Text from a model or a server, made unable to command a terminal. Safe from any thread.
#pragma once

#include <string>
#include <string_view>

namespace hearth::cli {

// Keeps line feeds and tabs, drops carriage returns, and shows every other control character as a symbol.
std::string inert(std::string_view text);

// The same on one line.
std::string inert_line(std::string_view text);

}  // namespace hearth::cli
