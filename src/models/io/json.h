// Reading JSON that others wrote, without exceptions. Safe from any thread.
#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "io/json.h"

namespace hearth::models {

using Json = io::SortedJson;

Result<Json> read_json_object(const std::filesystem::path& path);
// An empty object if there is no such file.
Result<Json> read_optional_json_object(const std::filesystem::path& path);

// Null if `object` is not an object or lacks the key.
const Json& member(const Json& object, std::string_view key);
// Empty unless `value` is a string.
std::string text_of(const Json& value);
// Nothing unless `value` is a whole number from 0 to `limit`.
std::optional<int64_t> count_of(const Json& value, int64_t limit = INT64_MAX);
// A string from a file, made fit for a one-line message.
std::string printable(std::string_view text);

}  // namespace hearth::models
