// Parses JSON that others wrote, within limits and without exceptions. Safe from any thread.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace hearth::io {

// Keeps the order of keys, which in a request is part of the prompt.
using OrderedJson = nlohmann::ordered_json;
// For files, whose objects can be as large as a vocabulary.
using SortedJson = nlohmann::json;

// Code that walks a value recurses. A tokenizer, the deepest file that we read, has under ten levels.
template <class Json>
inline constexpr size_t kMostDepth = std::is_same_v<Json, OrderedJson> ? 128 : 64;
// An OrderedJson takes time in the square of an object's members to parse.
template <class Json>
inline constexpr size_t kMostMembers = std::is_same_v<Json, OrderedJson> ? 4096 : SIZE_MAX;

// A discarded value when the text is not JSON, or is beyond those limits. For either of the two types.
template <class Json = OrderedJson>
Json parse_json(std::string_view text);

// Whether JSON text nests deeper, or has an object with more members, than is given. It is for asking before the text
// is parsed, and looks only at the brackets and colons outside strings.
bool json_exceeds(std::string_view text, size_t most_depth, size_t most_members = SIZE_MAX);

}  // namespace hearth::io
