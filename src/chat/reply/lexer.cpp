#include "chat/reply/lexer.h"

#include <utility>

#include "base/text.h"

namespace hearth::chat {

ReplyLexer::ReplyLexer(const engine::Vocabulary& vocabulary, const ReplySyntax& syntax, std::span<const Tool> tools,
                       bool raw)
    : vocabulary_(vocabulary), name_may_follow_(syntax.names_channel && !raw) {
  if (raw) return;
  if (syntax.style == CallStyle::channels) harmony_.emplace(syntax, tools);
  for (const auto& [text, marker] :
       {std::pair(syntax.think, Marker::think), std::pair(syntax.end_think, Marker::end_think),
        std::pair(syntax.call, Marker::call), std::pair(syntax.end_call, Marker::end_call)}) {
    if (const auto token = vocabulary.marker(text)) {
      tokens_.emplace_back(*token, marker);
    } else if (!text.empty() && !harmony_) {
      spelled_.emplace_back(text, marker);
    }
  }
}

std::vector<Piece> ReplyLexer::take(Token token) {
  std::vector<Piece> out;
  const auto marker = std::ranges::find(tokens_, token, &std::pair<Token, Marker>::first);
  if (marker == tokens_.end()) {
    held_ += vocabulary_.piece(token);
    find_spelled_markers(out);
  } else {
    add({std::exchange(held_, {})}, out);
    add({std::string(vocabulary_.piece(token)), marker->second}, out);
  }
  return out;
}

std::vector<Piece> ReplyLexer::finish(bool complete) {
  std::vector<Piece> out;
  add({std::exchange(held_, {})}, out);
  if (harmony_ && complete) harmony_->end_message(out);
  return out;
}

void ReplyLexer::find_spelled_markers(std::vector<Piece>& out) {
  while (true) {
    size_t first = std::string::npos;
    size_t unfinished = 0;
    Piece found;
    for (const auto& [text, marker] : spelled_) {
      if (const size_t at = held_.find(text); at < first) {
        first = at;
        found = {std::string(text), marker};
      }
      unfinished = std::max(unfinished, overlap(held_, text));
    }
    const size_t plain = first == std::string::npos ? held_.size() - unfinished : first;
    add({held_.substr(0, plain)}, out);
    held_.erase(0, plain + found.text.size());
    if (first == std::string::npos) return;
    add(std::move(found), out);
  }
}

void ReplyLexer::add(Piece piece, std::vector<Piece>& out) {
  if (piece.text.empty()) return;
  if (harmony_) return harmony_->take(std::move(piece), out);
  if (piece.marker != Marker::none) {
    in_name_ = name_may_follow_ && piece.marker == Marker::think;
    // In a call, the marker is a part of a value.
    name_may_follow_ = name_may_follow_ && piece.marker != Marker::call;
  } else if (in_name_) {
    const size_t end = piece.text.find('\n');
    in_name_ = end == std::string::npos;
    piece.text.erase(0, in_name_ ? end : end + 1);
  }
  out.push_back(std::move(piece));
}

}  // namespace hearth::chat
