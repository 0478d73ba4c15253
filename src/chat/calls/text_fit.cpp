#include "chat/calls/text_fit.h"

#include <cctype>

#include "base/text.h"
#include "chat/calls/call_syntax.h"

namespace hearth::chat {

TextFit fit_text(std::string_view text, std::string_view wanted) {
  std::string_view rest = text;
  while (!(wanted = trim_left(wanted)).empty()) {
    rest = trim_left(rest);
    if (rest.empty()) return {Likeness::start};
    if (wanted.starts_with(kCallId)) {
      const bool in_id = std::isalnum(static_cast<unsigned char>(rest[0])) != 0 || rest[0] == '_' || rest[0] == '-';
      in_id ? rest.remove_prefix(1) : wanted.remove_prefix(kCallId.size());
      continue;
    }
    if (rest[0] != wanted[0]) return {};
    rest.remove_prefix(1);
    wanted.remove_prefix(1);
  }
  return {Likeness::whole, text.size() - rest.size()};
}

}  // namespace hearth::chat
