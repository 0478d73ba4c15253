#include "chat/reply/reply.h"

#include "chat/format/harmony.h"

namespace hearth::chat {
namespace {

// Leaves out the name of the channel.
class Gemma4Lexer final : public ReplyLexer {
 public:
  std::vector<Piece> take(Piece piece, bool is_control) override {
    if (is_control) {
      in_name_ = piece.marker == Marker::think;
    } else if (in_name_) {
      const size_t end = piece.text.find('\n');
      in_name_ = end == std::string::npos;
      piece.text.erase(0, in_name_ ? end : end + 1);
    }
    return {std::move(piece)};
  }
  bool skipping() const override { return in_name_; }

 private:
  bool in_name_ = false;
};

}  // namespace

Reply::Reply(const engine::Vocabulary& vocabulary, const Format& format, Opening opening, std::span<const Tool> tools,
             std::vector<std::string> stop, CallLimits limits)
    : vocabulary_(vocabulary),
      parser_(format.reply_syntax(), opening, tools, std::move(stop), limits),
      trail_{parser_.progress()} {
  const ReplySyntax& syntax = format.reply_syntax();
  if (syntax.names_channel && opening != Opening::raw) lexer_ = std::make_unique<Gemma4Lexer>();
  if (syntax.style == CallStyle::channels && opening != Opening::raw) lexer_ = make_harmony_lexer();
  for (const auto& [text, marker] :
       {std::pair(syntax.think, Marker::think), std::pair(syntax.end_think, Marker::end_think),
        std::pair(syntax.call, Marker::call), std::pair(syntax.end_call, Marker::end_call)}) {
    if (const auto token = vocabulary.marker(text)) markers_.emplace_back(*token, marker);
  }
}

std::vector<Delta> Reply::add(Token token) {
  const auto marker = std::ranges::find(markers_, token, &std::pair<Token, Marker>::first);
  const Piece whole{std::string(vocabulary_.piece(token)), marker == markers_.end() ? Marker::none : marker->second};
  std::vector<Delta> deltas;
  for (const Piece& piece :
       lexer_ ? lexer_->take(whole, vocabulary_.marker(whole.text).has_value()) : std::vector{whole}) {
    std::ranges::move(parser_.feed(piece.text, piece.marker), std::back_inserter(deltas));
  }
  tokens_.push_back(token);
  trail_.push_back(lexer_ && lexer_->skipping() ? std::nullopt : parser_.progress());
  return with_call_ids(std::move(deltas));
}

std::vector<Delta> Reply::finish(bool complete) {
  std::vector<Delta> deltas = parser_.finish(complete);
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
