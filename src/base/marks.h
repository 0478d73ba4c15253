// Marks: the places in a prompt where a snapshot is worth taking. chat/ finds them, and cache/ acts on them.
// Plain values.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/people.h"
#include "base/tokens.h"

namespace hearth {

// Why a snapshot is kept, from the shortest-lived to the longest. The values are stored.
enum class Retention : uint8_t {
  rolling,  // progress through a prefill or a reply
  tip,      // before the generation prompt, or at the end of a reply
  turn,     // at the start of a user message, or where snapshots would otherwise be too far apart
  shared,   // at the end of the tools or the system text, or where prompts were seen to fork
};

struct Mark {
  size_t position = 0;
  Retention retention = Retention::rolling;

  bool operator==(const Mark&) const = default;
};

// Tokens whose state is to be computed again.
struct LostState {
  Hash identity;  // under which it was saved
  Owner owner;
  Tokens tokens;
  std::vector<Mark> marks;  // where it had snapshots
};

// The most tokens between two lasting snapshots: 4,096, less the slack with which a snapshot serves a mark.
inline constexpr size_t kMostTokensApart = 4096 - 32;

}  // namespace hearth
