// Parses the regular expressions of JSON Schema, which are ECMAScript's. Safe from any thread.
#pragma once

#include <cstdint>
#include <vector>

#include "chat/schema/characters.h"

namespace hearth::chat {

inline constexpr uint32_t kUnbounded = UINT32_MAX;

struct Regex {
  enum class Kind { set, sequence, choice, repeat, start, end, ahead, not_ahead };

  Kind kind = Kind::sequence;
  std::vector<CharRange> set;  // in order, and apart
  std::vector<Regex> parts;
  uint32_t least = 0;  // of a repeat
  uint32_t most = 0;
};

// Nothing for one that is malformed or very long, or that has a back-reference, a look-behind, a word boundary, a
// Unicode property or a flag.
std::optional<Regex> parse_regex(std::string_view pattern);

}  // namespace hearth::chat
