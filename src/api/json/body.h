// Parses a request's body. Safe from any thread.
#pragma once

#include <string>

#include "base/result.h"
#include "chat/json_text.h"
#include "scheduler/request.h"

namespace hearth::api {

using chat::Json;
using scheduler::Refusal;

// Each takes up to a hundred bytes of memory, from as few as two of the body. A prompt of token ids has the most.
inline constexpr size_t kMostJsonValues = 2'000'000;

// Reads a request's body as an object, in time that is proportional to its size. Half a surrogate pair, left by a
// client that cut a string, becomes U+FFFD. Integers are kept as in chat/exact_json.h.
Result<Json, Refusal> parse_body(std::string body);

}  // namespace hearth::api
