// Sampling under a request's rules: its tool choice, its schema and its thinking budget. For one thread at a time.
#pragma once

#include <deque>

#include "chat/reply/reply.h"
#include "engine/grammar.h"

namespace hearth::chat {

// Which part of a request cannot be met, and why.
struct Unmet {
  enum class Part { tool_choice, json_schema };

  Part part;
  std::string message;
};

// Picks each token of one reply so that the reply keeps to its rules.
class ConstrainedSampler {
 public:
  // The vocabulary must outlive it.
  static Result<ConstrainedSampler, Unmet> make(const engine::Vocabulary& vocabulary, const ReplySyntax& syntax,
                                                const ReplyRules& rules, std::span<const Tool> tools,
                                                engine::Sampling sampling, size_t max_tokens);

  // Nothing when the rules allow no token at all.
  std::optional<Token> next(std::span<const float> logits, const Reply& reply);

 private:
  ConstrainedSampler(const engine::Vocabulary& vocabulary, const ReplySyntax& syntax, const ReplyRules& rules,
                     engine::Sampler sampler, std::optional<engine::Grammar> grammar);
  std::optional<Token> choose(std::span<const float> logits, const Reply& reply);
  std::optional<Token> continue_header(std::span<const float> logits);
  bool breaks_utf8(Token token) const;
  Token close_reasoning();

  const engine::Vocabulary& vocabulary_;
  std::string_view reasoning_closer_;
  std::optional<size_t> thinking_budget_;
  bool single_call_;
  engine::Sampler sampler_;
  std::optional<engine::Grammar> grammar_;
  // With ReplyRules::only_listed_tools: the marker of a call, how each tool's call goes on, and how far this one has.
  std::optional<Token> call_marker_;
  std::vector<std::string> headers_;
  std::optional<std::string> header_;
  std::deque<Token> forced_;
  std::string unfinished_;  // the bytes so far of a character that the grammar is reading
};

}  // namespace hearth::chat
