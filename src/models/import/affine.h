// MLX's affine quantisation, in which a weight is scale * code + bias, and its nearest relatives among ggml's types.
// Safe from any thread.
#pragma once

#include <ggml.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace hearth::models {

// Divides each of MLX's group sizes, and is the block size of Q4_1, Q5_1 and Q8_0.
inline constexpr int64_t kAffineBlock = 32;

struct AffineBlock {
  float scale;
  float bias;
  std::array<uint8_t, kAffineBlock> codes;

  // `packed` holds the codes end to end, the lowest bit first, so its length tells their width.
  void unpack(std::span<const std::byte> packed);
  void decode(std::span<float> values) const;
};

bool is_affine_width(int64_t bits);

// Q4_1 and Q5_1 have MLX's own formula. No type has it for wider codes, which get Q8_0.
ggml_type affine_type(int64_t bits);

// Writes one block of `type`, which is `affine_type` of the codes' width. False if the scale or the bias is not
// finite in half precision.
bool encode_block(const AffineBlock& block, ggml_type type, std::byte* out);

}  // namespace hearth::models
