// JSON as it is written in prompts and replies. Safe from any thread.
#pragma once

#include <string>
#include <string_view>

#include "io/json.h"

namespace hearth::chat {

using Json = io::OrderedJson;
using io::parse_json;

inline constexpr size_t kMaxJsonDepth = io::kMostDepth<Json>;

// As Python's json.dumps(value, ensure_ascii=False), which is the `tojson` of chat templates.
std::string python_json(const Json& value);

// As Python's str(value), which is how a template prints one. Strings within it must need no escapes.
std::string python_str(const Json& value);

// Text as it stands between the quotes of a JSON string.
std::string escape_json(std::string_view text);

}  // namespace hearth::chat
