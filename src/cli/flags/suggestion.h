// "Did you mean" for mistyped flags and commands. Safe from any thread.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace hearth::cli {

// The known word that `typed` is a slip for, or else a part of. Nothing when none is close.
std::optional<std::string> suggest(std::string_view typed, std::span<const std::string> known);

}  // namespace hearth::cli
