// The reply of one job as it is sampled. For the model's thread.
#pragma once

#include "chat/reply/constrained_sampler.h"
#include "scheduler/stream.h"

namespace hearth::scheduler {

// Draws each token, and sends what it means to the job's stream.
class Generation {
 public:
  // The vocabulary and the stream must outlive it, and so must the tools that `reply` was given.
  Generation(const engine::Vocabulary& vocabulary, Tokens prompt, chat::ConstrainedSampler sampler, chat::Reply reply,
             size_t max_tokens, std::optional<size_t> logprobs, Stream& stream);

  // Draws the next token. Returns how the reply has ended, if it has.
  std::optional<Ending> advance(std::span<const float> logits);
  // Sends the text that was held back. Returns how the reply has ended in view of that text.
  Ending close(Ending ending);

  // The prompt, then the reply.
  const Tokens& tokens() const { return tokens_; }
  std::string text_of(TokenSpan tokens) const { return vocabulary_.text_of(tokens); }
  const chat::Reply& reply() const { return reply_; }
  // These two count the token that ends a reply, which is not among tokens().
  size_t sampled() const { return sampled_; }
  size_t left_to_sample() const { return max_tokens_ - sampled_; }
  size_t reasoning_tokens() const { return reasoning_tokens_; }
  // The position at which the first tool call begins, or zero.
  size_t first_call() const { return first_call_; }
  // The stop string that ended the reply, or why it failed.
  std::string detail() const;
  chat::Repairs repairs() const;
  double constraint_seconds() const { return sampler_.seconds(); }
  Tokens forced_tokens(double seconds) const { return sampler_.forced_tokens(reply_, seconds); }
  bool is_token(Token token) const { return vocabulary_.has(token); }
  bool is_marker(Token token) const { return vocabulary_.marker(vocabulary_.piece(token)).has_value(); }

 private:
  std::optional<Ending> add(Token token, std::span<const float> logits);

  const engine::Vocabulary& vocabulary_;
  Tokens tokens_;
  chat::ConstrainedSampler sampler_;
  chat::Reply reply_;
  const size_t max_tokens_;
  const std::optional<size_t> logprobs_;
  Stream& stream_;
  size_t sampled_ = 0;
  size_t reasoning_tokens_ = 0;
  size_t first_call_ = 0;
  std::string failure_;
};

}  // namespace hearth::scheduler
