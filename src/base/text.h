// Trimming, case and UTF-8. Safe from any thread.
#pragma once

#include <string>
#include <string_view>

namespace hearth {

inline constexpr std::string_view kSpaces = " \t\n\r\v\f";

// These three know ASCII white space only.
std::string_view trim_left(std::string_view text);
std::string_view trim_right(std::string_view text);
std::string_view trim(std::string_view text);

// Of ASCII letters only.
std::string lower_case(std::string_view text);
std::string upper_case(std::string_view text);

// As Python's str.strip(), which chat templates use.
std::string_view strip_unicode(std::string_view text);

// Moves the whole characters at the front of `bytes` to the result, with U+FFFD for each byte that cannot be UTF-8.
// The start of an unfinished character stays behind.
std::string take_utf8(std::string& bytes);

// The length of the longest end of `text` that is a proper start of `word`.
size_t overlap(std::string_view text, std::string_view word);

// The bytes to add, drop, change or swap to make one text of the other.
size_t edit_distance(std::string_view a, std::string_view b);

}  // namespace hearth
