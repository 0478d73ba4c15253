// Temperature, top-k and the other ways to draw a token. For one thread at a time.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "engine/vocabulary.h"

namespace hearth::engine {

struct Sampling {
  float temperature = 1;  // zero: always the likeliest token
  float top_p = 1;
  int top_k = 0;  // zero: no limit
  float min_p = 0;
  // The penalties look at the reply so far, not at the prompt.
  float repetition_penalty = 1;
  float frequency_penalty = 0;
  float presence_penalty = 0;
  std::optional<uint64_t> seed;
  std::vector<std::pair<Token, float>> logit_bias;
  bool thinking = false;  // the mode that these values are for
};

// Draws the tokens of one reply.
class Sampler {
 public:
  Sampler(const Sampling& sampling, const Vocabulary& vocabulary, size_t max_tokens);
  Sampler(Sampler&&) noexcept;
  ~Sampler();

  Token draw(std::span<const float> logits);
  // The token that the reply did get.
  void accept(Token token);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hearth::engine
