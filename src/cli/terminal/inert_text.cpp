#include "cli/terminal/inert_text.h"

#include <algorithm>

#include "base/text.h"

namespace hearth::cli {

std::string inert(std::string_view text) {
  constexpr std::string_view kReplacement = "\uFFFD";
  std::string unfinished(text);
  const std::string valid = take_utf8(unfinished);
  std::string out;
  for (size_t i = 0; i < valid.size(); ++i) {
    const unsigned char byte = valid[i];
    if (byte == '\r') continue;
    if (byte == 0xC2 && static_cast<unsigned char>(valid[i + 1]) < 0xA0) {
      // U+0080 to U+009F, among which is a one-character form of ESC [.
      out += kReplacement;
      ++i;
    } else if ((byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7F) {
      // Unicode's Control Pictures, from U+2400.
      out += "\xE2\x90";
      out += static_cast<char>(byte == 0x7F ? 0xA1 : 0x80 + byte);
    } else {
      out += static_cast<char>(byte);
    }
  }
  if (!unfinished.empty()) out += kReplacement;
  return out;
}

std::string inert_line(std::string_view text) {
  std::string line = inert(text);
  std::ranges::replace_if(line, [](char c) { return c == '\n' || c == '\t'; }, ' ');
  return line;
}

}  // namespace hearth::cli
