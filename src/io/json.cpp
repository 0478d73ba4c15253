#include "io/json.h"

#include <nlohmann/json.hpp>
#include <vector>

namespace hearth::io {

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

template <class Json>
Json parse_json(std::string_view text) {
  if (json_exceeds(text, kMostDepth<Json>, kMostMembers<Json>)) return Json::value_t::discarded;
  return Json::parse(text, nullptr, /*allow_exceptions=*/false);
}

template OrderedJson parse_json(std::string_view text);
template SortedJson parse_json(std::string_view text);

}  // namespace hearth::io
