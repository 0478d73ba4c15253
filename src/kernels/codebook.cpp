#include "kernels/codebook.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/check.h"

namespace hearth::kernels {
namespace {

// A block begins with an f16 scale, and then the low byte of its first index.
struct IndexLayout {
  ggml_type type;
  int entries;
  int weights;    // in an entry
  int high_byte;  // the offset of the rest of that index
  float unit;     // what a magnitude of 1 decodes to, under a scale of 1 and a group scale of 0
};

constexpr IndexLayout kIndexLayouts[] = {{GGML_TYPE_IQ2_XXS, 256, 8, 3, 0.125f},
                                         {GGML_TYPE_IQ2_XS, 512, 8, 3, 0.125f},
                                         {GGML_TYPE_IQ2_S, 1024, 8, 66, 0.125f},
                                         {GGML_TYPE_IQ3_XXS, 256, 4, 3, 0.25f},
                                         {GGML_TYPE_IQ3_S, 512, 4, 66, 1}};

}  // namespace

Codebook read_codebook(ggml_type type, int zero) {
  constexpr int kBlockWeights = 256;
  const IndexLayout& layout = *std::ranges::find(kIndexLayouts, type, &IndexLayout::type);
  alignas(4) std::array<uint8_t, kBlockWeights> block{};
  const ggml_fp16_t one = ggml_fp32_to_fp16(1);
  std::memcpy(block.data(), &one, sizeof(one));
  Codebook book{};
  std::vector<int64_t> magnitudes;  // by number
  for (int index = 0; index < layout.entries; ++index) {
    block[2] = index % 256;
    block[layout.high_byte] = index / 256;
    std::array<float, kBlockWeights> weights{};
    ggml_get_type_traits(type)->to_float(block.data(), weights.data(), kBlockWeights);
    for (int i = 0; i < layout.weights; ++i) {
      const int64_t magnitude = std::lround(weights[i] / layout.unit);
      const auto number = static_cast<uint32_t>(std::ranges::find(magnitudes, magnitude) - magnitudes.begin());
      if (number == magnitudes.size()) magnitudes.push_back(magnitude);
      HEARTH_CHECK(number < 8 && magnitude <= zero);
      if (layout.weights == 8) {
        book.entries[index] |= number << (i % 4 * 8 + i / 4 * 4);
      } else {
        book.entries[index % 256] |= number << (i * 8 + index / 256 * 4);
      }
      book.codes[number] = static_cast<uint8_t>(zero + magnitude);
      book.codes[8 + number] = static_cast<uint8_t>(zero - magnitude);
    }
  }
  return book;
}

}  // namespace hearth::kernels
