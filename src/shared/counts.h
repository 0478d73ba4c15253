// What the shared tier has done since the server started. Plain values, for any thread.
#pragma once

#include <cstdint>
#include <string>

namespace hearth::shared {

struct Counts {
  std::string name;
  bool healthy = true;   // neither the last read nor the last write failed
  uint64_t pending = 0;  // turns and responses that wait to be published
  uint64_t published = 0;
  uint64_t fetches = 0;
  uint64_t bytes_sent = 0;
  uint64_t bytes_fetched = 0;
  uint64_t failures = 0;
};

}  // namespace hearth::shared
