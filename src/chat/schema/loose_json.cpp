#include "chat/schema/loose_json.h"

#include <nlohmann/json.hpp>

#include "chat/json_text.h"
#include "chat/schema/json_translator.h"

namespace hearth::chat {

std::optional<LooseJson> read_loose_json(std::string_view text) {
  if (!text.starts_with('{') && !text.starts_with('[')) return std::nullopt;
  JsonTranslator translator(Notation::json);
  std::string json;
  for (size_t at = 0; at < text.size() && translator.take(text[at], json); ++at) {
    if (translator.depth() > 0) continue;
    return parse_json(json).is_discarded() ? std::nullopt : std::optional(LooseJson{std::move(json), at + 1});
  }
  return std::nullopt;
}

}  // namespace hearth::chat
