#include "chat/schema/loose_json.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "chat/json_text.h"

namespace hearth::chat {
namespace {

constexpr std::pair<std::string_view, std::string_view> kPythonWords[] = {
    {"True", "true"}, {"False", "false"}, {"None", "null"}};

// Appends the string whose opening quote is at `at`, and returns the place after its closing one.
size_t copy_string(std::string_view text, size_t at, std::string& json) {
  const char quote = text[at];
  json += '"';
  for (++at; at < text.size() && text[at] != quote; ++at) {
    if (text[at] != '\\') {
      json += escape_json(text.substr(at, 1));
    } else if (++at < text.size()) {
      json += text[at] == '\'' ? "'" : text.substr(at - 1, 2);
    }
  }
  json += '"';
  return at + 1;
}

}  // namespace

std::optional<LooseJson> read_loose_json(std::string_view text) {
  if (!text.starts_with('{') && !text.starts_with('[')) return std::nullopt;
  std::string json;
  size_t depth = 0;
  for (size_t at = 0; at < text.size();) {
    const std::string_view rest = text.substr(at);
    const auto word = std::ranges::find_if(kPythonWords, [&](const auto& one) { return rest.starts_with(one.first); });
    if (rest[0] == '"' || rest[0] == '\'') {
      at = copy_string(text, at, json);
    } else if (word != std::end(kPythonWords)) {
      json += word->second;
      at += word->first.size();
    } else {
      const bool closes = rest[0] == '}' || rest[0] == ']';
      if (closes && trim_right(json).ends_with(',')) json.resize(trim_right(json).size() - 1);
      json += text[at++];
      depth += rest[0] == '{' || rest[0] == '[' ? 1 : 0;
      if (!closes || --depth > 0) continue;
      return parse_json(json).is_discarded() ? std::nullopt : std::optional(LooseJson{std::move(json), at});
    }
  }
  return std::nullopt;
}

}  // namespace hearth::chat
