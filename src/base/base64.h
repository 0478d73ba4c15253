// Base64, through OpenSSL. Safe from any thread.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hearth {

std::string encode_base64(std::string_view bytes);
// White space is passed over. Nothing for any other character that does not belong, or for a part of a group.
std::optional<std::string> decode_base64(std::string_view text);

}  // namespace hearth
