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

// How far the logits of two runs with the same batches may differ, when only the order of cells in the context does.
inline constexpr float kTolerance = 1e-3F;
// The same where sums are kept in half precision. It is the limit that `hearth doctor` sets a GPU.
inline constexpr float kHalfPrecisionTolerance = 0.05F;
// A wrong state must move the logits by more than this, on any device.
inline constexpr float kWrongState = 2 * kHalfPrecisionTolerance;

// A real GPU's kernels use half precision, and so do ggml's on Arm. Mesa's software driver meets the tight bound.
inline float tolerance_for(const engine::Model& model) {
#ifdef __aarch64__
  if (!model.uses_own_kernels()) return kHalfPrecisionTolerance;
#endif
  const bool on_real_gpu = model.gpu_share() > 0 && !model.gpu().name.starts_with("llvmpipe");
  return on_real_gpu ? kHalfPrecisionTolerance : kTolerance;
}

inline float distance(const std::vector<float>& a, const std::vector<float>& b) {
  float largest = 0;
  for (size_t i = 0; i < a.size(); ++i)
    largest = std::isnan(a[i] - b[i]) ? INFINITY : std::max(largest, std::abs(a[i] - b[i]));
  return largest;
}

}  // namespace hearth::test
