#include "base/json_shape.h"

#include <vector>

namespace hearth {

bool json_exceeds(std::string_view text, size_t most_depth, size_t most_members) {
  std::vector<size_t> members;  // of each open bracket
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\' ? 1 : 0;
    } else if (text[i] == '[' || text[i] == '{') {
      members.push_back(0);
      if (members.size() > most_depth) return true;
    } else if ((text[i] == ']' || text[i] == '}') && !members.empty()) {
      members.pop_back();
    } else if (text[i] == ':' && !members.empty() && ++members.back() > most_members) {
      return true;
    }
  }
  return false;
}

}  // namespace hearth
