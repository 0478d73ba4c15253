// The causes of a miss, and the explanation of one. Plain values, for any thread.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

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
  compaction,
};
inline constexpr std::array<std::string_view, 12> kCauseNames = {
    "changed_id",  "edited_message", "changed_tools",   "dropped_reply",     "evicted",     "damaged",
    "other_model", "added_message",  "removed_message", "dropped_reasoning", "no_snapshot", "compaction"};

struct Reason {
  Cause cause = Cause::evicted;
  std::string place;   // in the request, such as "messages[3]" or "tools[2]"
  std::string tool;    // the name of the one that changed, if one did
  std::string before;  // short excerpts of valid UTF-8, both empty where no text changed
  std::string after;

  std::string_view cause_name() const { return kCauseNames[static_cast<size_t>(cause)]; }
};

// Its own reason is the first.
struct Explanation : Reason {
  void hide_excerpts() {
    before = after = "";
    for (Reason& reason : also) reason.before = reason.after = "";
  }

  std::vector<Reason> also;  // the prompt's further changes, in order
  size_t tokens = 0;         // that the miss cost
  double seconds = 0;
  std::string advice;
};

}  // namespace hearth::explain
