#include "chat/reply/reply.h"

namespace hearth::chat {

Reply::Reply(const engine::Vocabulary& vocabulary, const ReplySyntax& syntax, Opening opening,
             std::span<const Tool> tools, std::vector<std::string> stop, CallLimits limits)
    : lexer_(vocabulary, syntax, tools, opening == Opening::raw),
      parser_(syntax, opening, tools, std::move(stop), limits),
      trail_{parser_.progress()} {}

std::vector<Delta> Reply::parse(const std::vector<Piece>& pieces) {
  std::vector<Delta> deltas;
  for (const Piece& piece : pieces)
    std::ranges::move(parser_.feed(piece.text, piece.marker), std::back_inserter(deltas));
  return deltas;
}

std::vector<Delta> Reply::add(Token token) {
  std::vector<Delta> deltas = parse(lexer_.take(token));
  tokens_.push_back(token);
  trail_.push_back(lexer_.undecided() ? std::nullopt : parser_.progress());
  return with_call_ids(std::move(deltas));
}

std::vector<Delta> Reply::finish(bool complete) {
  std::vector<Delta> deltas = parse(lexer_.finish(complete));
  std::ranges::move(parser_.finish(complete), std::back_inserter(deltas));
  complete_ = complete && !parser_.failure();
  return with_call_ids(std::move(deltas));
}

std::vector<Delta> Reply::with_call_ids(std::vector<Delta> deltas) {
  for (Delta& delta : deltas) {
    if (delta.kind == Delta::Kind::call) delta.call_id = call_ids_.emplace_back(random_id());
  }
  return deltas;
}

}  // namespace hearth::chat
