// Sizes in bytes, to and from text. Safe from any thread.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

namespace hearth {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;

// Reads "4096", "1.5G", "100GB" or "512 MiB". Every unit is a power of 1024.
Result<uint64_t> parse_size(std::string_view text);

// Such as "1.5 GiB".
std::string format_size(uint64_t bytes);

}  // namespace hearth
