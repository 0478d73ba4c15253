// The causes of a miss, and the explanation of one. Plain values, for any thread.
#pragma once

#include <array>
#include <string>
#include <string_view>

namespace hearth::explain {

// A request that computes no more than this a second time is warm.
inline constexpr size_t kWarmTokens = 32;

// Why tokens that the model had seen before were computed again.
enum class Cause {
  changed_id,
  edited_message,
  changed_tools,
  dropped_reply,
  evicted,
  damaged,
  other_model,
  added_message,
  removed_message,
  dropped_reasoning,
  no_snapshot,
};
inline constexpr std::array<std::string_view, 11> kCauseNames = {
    "changed_id",  "edited_message", "changed_tools",   "dropped_reply",     "evicted",    "damaged",
    "other_model", "added_message",  "removed_message", "dropped_reasoning", "no_snapshot"};

struct Explanation {
  Cause cause = Cause::evicted;
  std::string place;   // in the request, such as "messages[3]" or "tools[2]"
  std::string before;  // short excerpts of valid UTF-8, both empty where no text changed
  std::string after;
  size_t tokens = 0;  // that the miss cost
  double seconds = 0;
  std::string advice;

  std::string_view cause_name() const { return kCauseNames[static_cast<size_t>(cause)]; }
};

}  // namespace hearth::explain
