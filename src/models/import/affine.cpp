#include "models/import/affine.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>

namespace hearth::models {
namespace {

constexpr float kLargestHalf = 65504;

using Values = std::array<float, kAffineBlock>;

struct Q8Block {
  ggml_fp16_t step;
  std::array<int8_t, kAffineBlock> codes;
};
static_assert(sizeof(Q8Block) == 34);

// Q4_1, and Q5_1, which has the fifth bits before the nibbles.
void encode_narrow(const AffineBlock& block, ggml_type type, std::byte* out) {
  const std::array halves = {ggml_fp32_to_fp16(block.scale), ggml_fp32_to_fp16(block.bias)};
  std::memcpy(out, halves.data(), sizeof halves);
  out += sizeof halves;
  if (type == GGML_TYPE_Q5_1) {
    uint32_t fifths = 0;
    for (int i = 0; i < kAffineBlock; ++i) fifths |= static_cast<uint32_t>(block.codes[i] >> 4) << i;
    std::memcpy(out, &fifths, sizeof fifths);
    out += sizeof fifths;
  }
  for (int i = 0; i < kAffineBlock / 2; ++i) {
    out[i] = static_cast<std::byte>((block.codes[i] & 15) | (block.codes[i + kAffineBlock / 2] & 15) << 4);
  }
}

float squared_error(const Q8Block& block, const Values& values) {
  const float step = ggml_fp16_to_fp32(block.step);
  float sum = 0;
  for (int i = 0; i < kAffineBlock; ++i) {
    const float error = step * block.codes[i] - values[i];
    sum += error * error;
  }
  return sum;
}

// MLX makes each bias a whole number of steps, before it rounds the two. Q8_0 has no bias, but where the codes still
// fit once they are moved by that number, it loses only that rounding.
std::optional<Q8Block> with_moved_codes(const AffineBlock& block) {
  const float steps = std::round(block.bias / block.scale);
  const auto [least, most] = std::ranges::minmax(block.codes);
  const bool fits = steps + least >= -127 && steps + most <= 127;
  if (!fits) return std::nullopt;
  Q8Block moved{ggml_fp32_to_fp16(block.scale)};
  for (int i = 0; i < kAffineBlock; ++i) moved.codes[i] = static_cast<int8_t>(block.codes[i] + steps);
  return moved;
}

bool encode_wide(const AffineBlock& block, std::byte* out) {
  Values values;
  block.decode(values);
  Q8Block best;
  ggml_quantize_chunk(GGML_TYPE_Q8_0, values.data(), &best, 0, 1, kAffineBlock, nullptr);
  const auto moved = with_moved_codes(block);
  if (moved && squared_error(*moved, values) <= squared_error(best, values)) best = *moved;
  std::memcpy(out, &best, sizeof best);
  return std::isfinite(ggml_fp16_to_fp32(best.step));
}

}  // namespace

void AffineBlock::unpack(std::span<const std::byte> packed) {
  // Eight codes take as many bytes as one takes bits.
  const size_t bits = packed.size() / (kAffineBlock / 8);
  for (size_t eighth = 0; eighth < kAffineBlock / 8; ++eighth) {
    uint64_t word = 0;
    std::memcpy(&word, &packed[eighth * bits], bits);
    for (size_t i = 0; i < 8; ++i) codes[eighth * 8 + i] = word >> i * bits & ((1U << bits) - 1);
  }
}

void AffineBlock::decode(std::span<float> values) const {
  for (int i = 0; i < kAffineBlock; ++i) values[i] = scale * codes[i] + bias;
}

bool is_affine_width(int64_t bits) { return bits >= 2 && bits <= 8 && bits != 7; }

ggml_type affine_type(int64_t bits) {
  if (bits <= 4) return GGML_TYPE_Q4_1;
  return bits == 5 ? GGML_TYPE_Q5_1 : GGML_TYPE_Q8_0;
}

bool encode_block(const AffineBlock& block, ggml_type type, std::byte* out) {
  const bool in_range = std::abs(block.scale) <= kLargestHalf && std::abs(block.bias) <= kLargestHalf;
  if (!in_range) return false;
  if (type == GGML_TYPE_Q8_0) return encode_wide(block, out);
  encode_narrow(block, type, out);
  return true;
}

}  // namespace hearth::models
