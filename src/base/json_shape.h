#pragma once

#include <cstdint>
#include <string_view>

namespace hearth {

// Whether JSON text nests deeper, or has an object with more members, than is given. It is for asking before the text
// is parsed, and looks only at the brackets and colons outside strings.
bool json_exceeds(std::string_view text, size_t most_depth, size_t most_members = SIZE_MAX);

}  // namespace hearth
