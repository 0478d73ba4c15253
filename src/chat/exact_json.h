// JSON whose integers keep every digit. The JSON library rounds one that is beyond 64 bits, such as a long id in a
// call's arguments, so these functions hold its digits in a binary value. Write such JSON with compact_json() or
// python_json(), and never with dump(). Safe from any thread.
#pragma once

#include "base/result.h"
#include "chat/json_text.h"

namespace hearth::chat {

// Takes time in proportion to the text. A repeated key keeps its first place and its last value, as in Python. An
// error's message lacks its subject, as in "is not valid JSON".
Result<Json> parse_exactly(std::string_view text, size_t most_values = SIZE_MAX);

// A call's arguments. A discarded value where parse_json() gives one.
Json parse_arguments(std::string_view text);

// Of a binary value.
std::string digits_of(const Json& integer);

// Without spaces. A byte that is not UTF-8 becomes U+FFFD.
std::string compact_json(const Json& value);

}  // namespace hearth::chat
