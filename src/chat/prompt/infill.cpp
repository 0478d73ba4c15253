#include "chat/prompt/infill.h"

namespace hearth::chat {
namespace {

// A keystroke can change how the word before the cursor is cut into tokens.
constexpr size_t kUnsettledTokens = 4;

}  // namespace

Tokens infill_tokens(std::string_view prefix, const Infill& infill, const engine::InfillMarkers& markers,
                     const engine::Vocabulary& vocabulary) {
  Tokens tokens;
  const auto add = [&](std::optional<Token> marker, std::string_view text) {
    if (marker) tokens.push_back(*marker);
    vocabulary.encode(text, tokens);
  };
  if (const auto bos = vocabulary.bos()) tokens.push_back(*bos);
  // No request names the project, or the file that is being edited.
  if (!infill.files.empty() && markers.repository) add(markers.repository, "myproject\n");
  for (const auto& [name, text] : infill.files) {
    add(markers.file, markers.file ? name + '\n' : "\n\n--- snippet ---\n\n");
    add(std::nullopt, text);
  }
  if (!infill.files.empty() && markers.file) add(markers.file, "filename\n");
  add(markers.prefix, prefix);
  add(markers.suffix, infill.suffix);
  tokens.push_back(markers.middle);
  return tokens;
}

void recognise_infill(Prompt& prompt, const engine::Vocabulary& vocabulary) {
  const auto markers = vocabulary.infill_markers();
  if (!markers) return;
  const Tokens& tokens = prompt.tokens;
  const size_t opening = std::ranges::find(tokens, markers->prefix) - tokens.begin();
  if (opening == tokens.size() || std::ranges::count(tokens, markers->suffix) == 0) return;

  // Where the suffix comes first, the prefix runs to the last marker or to the end.
  const auto ends_prefix = [&](Token token) { return token == markers->suffix || token == markers->middle; };
  const size_t cursor = std::find_if(tokens.begin() + opening, tokens.end(), ends_prefix) - tokens.begin();
  const size_t settled = cursor - std::min(cursor - opening, kUnsettledTokens);
  size_t line = settled;
  while (line > opening && vocabulary.piece(tokens[line]).find('\n') == std::string_view::npos) --line;

  prompt.infill = true;
  prompt.marks.clear();
  // The other files outlast a move of the cursor, and the lines above outlast a backspace.
  for (const size_t position : {opening, line, settled}) {
    if (position > (prompt.marks.empty() ? 0 : prompt.marks.back().position))
      prompt.marks.push_back({position, Retention::rolling});
  }
}

}  // namespace hearth::chat
