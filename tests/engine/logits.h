#pragma once

#include <cmath>
#include <random>

#include "support/tiny_model.h"

namespace hearth::test {

inline Tokens random_tokens(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  Tokens tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % 900);
  return tokens;
}

inline float distance(const std::vector<float>& a, const std::vector<float>& b) {
  float largest = 0;
  for (size_t i = 0; i < a.size(); ++i)
    largest = std::isnan(a[i] - b[i]) ? INFINITY : std::max(largest, std::abs(a[i] - b[i]));
  return largest;
}

}  // namespace hearth::test
