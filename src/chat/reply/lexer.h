// Turns the tokens of a reply into text and markers. For one thread at a time.
#pragma once

#include "chat/format/harmony.h"
#include "chat/format/reply_syntax.h"
#include "chat/piece.h"
#include "engine/vocabulary.h"

namespace hearth::chat {

// Where the vocabulary has a token for a marker, only that token is the marker. Otherwise its text is, however the
// tokens spell it. What it is given must outlive it.
class ReplyLexer {
 public:
  // A `raw` reply has no markers.
  ReplyLexer(const engine::Vocabulary& vocabulary, const ReplySyntax& syntax, std::span<const Tool> tools, bool raw);

  std::vector<Piece> take(Token token);
  // `complete`: the model ended the reply itself.
  std::vector<Piece> finish(bool complete);
  // Whether it is in the middle of something that it holds back or leaves out.
  bool undecided() const { return !held_.empty() || in_name_ || (harmony_ && harmony_->in_header()); }

 private:
  void find_spelled_markers(std::vector<Piece>& out);
  void add(Piece piece, std::vector<Piece>& out);

  const engine::Vocabulary& vocabulary_;
  std::vector<std::pair<Token, Marker>> tokens_;
  std::vector<std::pair<std::string_view, Marker>> spelled_;
  std::string held_;  // may be the start of one of those
  bool name_may_follow_;
  bool in_name_ = false;  // of the reasoning's channel
  std::optional<HarmonyLexer> harmony_;
};

}  // namespace hearth::chat
