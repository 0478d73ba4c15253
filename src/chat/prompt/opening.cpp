#include "chat/prompt/opening.h"

#include <algorithm>

#include "chat/diff/ids.h"

namespace hearth::chat {
namespace {

// Each is a snapshot, which on the 122B takes as long to write as some hundreds of tokens take to compute.
constexpr size_t kLeastTokensSaved = 512;
// Agents put what changes last, so the last ones are kept.
constexpr size_t kMostLocalMarks = 4;

}  // namespace

size_t tokens_within(TokenSpan tokens, size_t bytes, const engine::Vocabulary& vocabulary) {
  size_t count = 0;
  for (size_t seen = 0; count < tokens.size(); ++count) {
    seen += vocabulary.piece(tokens[count]).size();
    if (seen > bytes) break;
  }
  return count;
}

void mark_local_lines(TokenSpan opening, const engine::Vocabulary& vocabulary, std::vector<Mark>& marks) {
  std::vector<size_t> places;
  std::string line;
  size_t start = 0;  // of the line
  for (size_t i = 0; i < opening.size(); ++i) {
    const std::string_view piece = is_cell(opening[i]) ? "" : vocabulary.piece(opening[i]);
    line += piece;
    if (piece.find('\n') == std::string_view::npos) continue;
    const auto after = std::ranges::upper_bound(marks, start, {}, &Mark::position);
    const size_t last =
        std::max(after == marks.begin() ? 0 : std::prev(after)->position, places.empty() ? 0 : places.back());
    if (start >= last + kLeastTokensSaved && is_local_line(line)) places.push_back(start);
    line.clear();
    start = i + 1;
  }
  for (const size_t place : std::span(places).last(std::min(places.size(), kMostLocalMarks))) {
    marks.insert(std::ranges::upper_bound(marks, place, {}, &Mark::position), {place, Retention::shared});
  }
}

TokenSpan opening_tokens(const Prompt& prompt, bool has_tools) {
  size_t end = 0;
  for (const PromptTurn& turn : prompt.turns) {
    if (turn.origin.role != Role::system && !(turn.origin.role == Role::user && has_tools)) break;
    end = turn.tokens.end;
    if (turn.origin.role == Role::user) break;
  }
  return TokenSpan(prompt.tokens).first(end);
}

}  // namespace hearth::chat
