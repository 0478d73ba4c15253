#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace hearth::chat {

// Key order is part of the prompt.
using Json = nlohmann::ordered_json;

// Deeper JSON is refused, since the code that walks it recurses.
inline constexpr size_t kMaxJsonDepth = 128;
// The library takes time in the square of an object's members to parse it.
inline constexpr size_t kMaxJsonMembers = 4096;

// A discarded value when the text is not JSON, nests too deep, or has an object of over kMaxJsonMembers.
Json parse_json(std::string_view text);

// As Python's json.dumps(value, ensure_ascii=False), which is the `tojson` of chat templates.
std::string python_json(const Json& value);

// Text as it stands between the quotes of a JSON string.
std::string escape_json(std::string_view text);

}  // namespace hearth::chat
