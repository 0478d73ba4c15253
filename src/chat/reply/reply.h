// A reply as it is sampled: its tokens, and what they mean. For one thread at a time.
#pragma once

#include "chat/reply/lexer.h"
#include "chat/reply/parser.h"

namespace hearth::chat {

class Reply {
 public:
  // The vocabulary, the syntax and the tools must outlive the reply.
  Reply(const engine::Vocabulary& vocabulary, const ReplySyntax& syntax, Opening opening, std::span<const Tool> tools,
        std::vector<std::string> stop, CallLimits limits = {});
  Reply(const engine::Vocabulary& vocabulary, const Format& format, Opening opening, std::span<const Tool> tools,
        std::vector<std::string> stop, CallLimits limits = {})
      : Reply(vocabulary, format.reply_syntax(), opening, tools, std::move(stop), limits) {}

  std::vector<Delta> add(Token token);
  std::vector<Delta> finish(bool complete);

  const Tokens& tokens() const { return tokens_; }
  const ReplyParser& parser() const { return parser_; }
  const Message& message() const { return parser_.message(); }
  // The parser's progress after each number of tokens, from none.
  const std::vector<std::optional<ReplyParser::Progress>>& trail() const { return trail_; }
  // One for each call, as its delta gave it.
  const std::vector<std::string>& call_ids() const { return call_ids_; }
  // Whether the model ended it.
  bool complete() const { return complete_; }

 private:
  std::vector<Delta> parse(const std::vector<Piece>& pieces);
  std::vector<Delta> with_call_ids(std::vector<Delta> deltas);

  ReplyLexer lexer_;
  ReplyParser parser_;
  Tokens tokens_;
  std::vector<std::optional<ReplyParser::Progress>> trail_;
  std::vector<std::string> call_ids_;
  bool complete_ = false;
};

}  // namespace hearth::chat
