// JSON as models write it when they slip. Safe from any thread.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hearth::chat {

struct LooseJson {
  std::string json;   // valid
  size_t length = 0;  // of the text that it was read from
};

// Reads the array or object that `text` begins with. It may be written as a Python literal, and have raw control
// characters in its strings, or a comma before a closing bracket. Valid JSON comes back as it is.
std::optional<LooseJson> read_loose_json(std::string_view text);

}  // namespace hearth::chat
