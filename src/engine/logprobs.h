// Log-probabilities from logits. Safe from any thread.
#pragma once

#include "base/tokens.h"

namespace hearth::engine {

struct Logprob {
  Token token;
  float logprob;
};

// Under the model's own distribution: `chosen` first, then the `top` likeliest tokens.
std::vector<Logprob> logprobs(std::span<const float> logits, Token chosen, size_t top);

}  // namespace hearth::engine
