// Finds the tags of calls in this syntax, however they are spelt. Safe from any thread.
//
//   <tool_call>
//   <function=NAME>
//   <parameter=KEY>
//   VALUE
//   </parameter>
//   </function>
//   </tool_call>
#pragma once

#include <string_view>
#include <vector>

namespace hearth::chat {

inline constexpr std::string_view kOpenCall = "<tool_call>";
inline constexpr std::string_view kCloseCall = "</tool_call>";
inline constexpr std::string_view kOpenFunction = "<function=";
inline constexpr std::string_view kCloseFunction = "</function>";
inline constexpr std::string_view kOpenParameter = "<parameter=";
inline constexpr std::string_view kCloseParameter = "</parameter>";

struct XmlTag {
  enum class Kind { call, function, parameter };

  bool opens(Kind wanted) const { return kind == wanted && !closing; }
  bool closes(Kind wanted) const { return kind == wanted && closing; }

  Kind kind = Kind::call;
  bool closing = false;
  bool exact = false;
  bool own_line = false;  // and not indented
  std::string_view name;  // of a function or a parameter that it opens
  size_t begin = 0;
  size_t end = 0;  // with any spaces that end its line
};

// A misspelt tag is one whose start is within two slips of a real one's, or is short for it. It may lack its ">" at the
// end of a line, and its "<" if it is the line's only word. No tag spans two lines.
std::vector<XmlTag> find_tags(std::string_view text);

// How much of an unfinished line is sure to be no part of a tag.
size_t tagless_length(std::string_view line);

}  // namespace hearth::chat
