// The server's defaults for replies. Plain values, for any thread.
#pragma once

#include <optional>

#include "scheduler/request.h"

namespace hearth::api {

// For what a request leaves out.
struct ReplyDefaults {
  std::optional<size_t> max_tokens;  // nothing: the room in the context
  bool no_thinking = false;          // even for a request that asks for it, as agents always do
  bool loop_guard = true;
  scheduler::SamplingChoices sampling;
};

}  // namespace hearth::api
