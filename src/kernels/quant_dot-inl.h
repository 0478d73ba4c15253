// Dot products of 32 small integer weights with 32 activations rounded to bytes, a weight row to a lane.
// For ggml's compute threads.
#if defined(HEARTH_KERNELS_QUANT_DOT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEARTH_KERNELS_QUANT_DOT_INL_H
#undef HEARTH_KERNELS_QUANT_DOT_INL_H
#else
#define HEARTH_KERNELS_QUANT_DOT_INL_H
#endif

#include <bit>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::kernels::HWY_NAMESPACE {

inline constexpr int kGroup = 32;

// x86 with VNNI multiplies unsigned by signed bytes four at a time, and Arm signed by signed. Other x86 goes through
// 16-bit sums of two products.
inline constexpr bool kUnsignedQuadDot = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL;
inline constexpr bool kPairDot = HWY_ARCH_X86 && !kUnsignedQuadDot;

// Signed bytes in the form that this target multiplies best, and the `zero` that goes with it.
inline constexpr int kByteZero = kUnsignedQuadDot ? 128 : 0;
HWY_INLINE VU byte_codes(VU bytes) { return kUnsignedQuadDot ? hn::Xor(bytes, hn::Set(du32, 0x80808080)) : bytes; }

// How a format scales its codes.
enum class Scaling {
  group,  // by a float for each group
  block,  // by a float for each block of 256, times a small integer factor for each span
};

// What the arithmetic must know of a format: weight = scale * (code - zero) + min, where |code - zero| <= Reach. Codes
// are unsigned and below 128, except those of `byte_codes`, whose Reach is 128. A factor and a min cover Span weights.
// A format with a min has no zero.
template <int Reach, Scaling Scales, int Span, bool HasMin>
struct Scheme {
  static constexpr bool kIsBytes = Reach == 128;
  static constexpr bool kHasFactors = Scales == Scaling::block;
  static constexpr int kSpans = kGroup / Span;
  static constexpr int kSpanQuads = Span / 4;
  static constexpr bool kHasMin = HasMin;
  static constexpr bool kHasBias = !HasMin && (!kIsBytes || kByteZero != 0);
  // The quads whose products are summed in one go. Pairs are summed in 16 bits, which may wrap on the way as long as
  // the sum with its bias fits.
  static constexpr int kRun =
      kPairDot ? std::min<int>(kSpanQuads, std::bit_floor(INT16_MAX / (2U * 127 * Reach))) : kSpanQuads;
};

// With pairs, the instruction that widens their sums multiplies by the factor too, which saves a product of floats.
// It needs the factor in both halves of a lane.
using Factor = std::conditional_t<kPairDot, VI, VF>;

template <class V>
HWY_INLINE Factor to_factor(V integers) {
  const VI value = hn::BitCast(di32, integers);
  if constexpr (kPairDot) {
    return hn::BitCast(hn::DFromV<Factor>(), hn::DupEven(hn::BitCast(di16, value)));
  } else {
    return hn::BitCast(hn::DFromV<Factor>(), hn::ConvertTo(df, value));
  }
}

// 32 weights of each of kLanes rows. Declare it with braces: on Arm, Clang cannot compile its implicit constructor.
struct WeightGroup {
  VU codes[kGroup / 4];
  VF scale;          // with Scaling::group
  Factor factor[2];  // with Scaling::block
  VF min[2];
};

// 32 activations: value = scale * code.
struct InputGroup {
  int8_t codes[kGroup];
  float scale;
  union {
    int32_t bias[4];  // for each run: -zero * the sum of its codes; with pairs, that for each half of a lane
    float sum[2];     // or, where there is a min, the sum of each span's values
  };
};

HWY_INLINE auto broadcast_quad(const InputGroup& input, int quad) {
  int32_t bytes;
  hwy::CopyBytes<4>(input.codes + 4 * quad, &bytes);
  return hn::BitCast(di8, hn::Set(di32, bytes));
}

// sums[c][v] += the products of one group, for C columns and V vectors of rows, where four bytes multiply at once.
template <class S, int C, int V>
HWY_INLINE void add_by_quads(const WeightGroup* weights, const InputGroup* const (&inputs)[C], int64_t group,
                             VF (&sums)[C][V]) {
  HWY_UNROLL(2)
  for (int span = 0; span < S::kSpans; ++span) {
    VI dots[C][V];
    HWY_UNROLL(16)
    for (int i = 0; i < C * V; ++i)
      dots[i / V][i % V] = hn::Set(di32, S::kHasBias ? inputs[i / V][group].bias[span] : 0);
    HWY_UNROLL(8)
    for (int quad = span * S::kSpanQuads; quad < (span + 1) * S::kSpanQuads; ++quad) {
      HWY_UNROLL(16)
      for (int i = 0; i < C * V; ++i) {
        const int c = i / V, v = i % V;
        const auto codes = hn::BitCast(hn::Repartition<std::conditional_t<kUnsignedQuadDot, uint8_t, int8_t>, DF>(),
                                       weights[v].codes[quad]);
        dots[c][v] = hn::SumOfMulQuadAccumulate(di32, codes, broadcast_quad(inputs[c][group], quad), dots[c][v]);
      }
    }
    HWY_UNROLL(16)
    for (int i = 0; i < C * V; ++i) {
      const int c = i / V, v = i % V;
      const VF scale = S::kHasFactors ? hn::BitCast(df, weights[v].factor[span]) : weights[v].scale;
      sums[c][v] =
          hn::MulAdd(hn::Mul(hn::ConvertTo(df, dots[c][v]), scale), hn::Set(df, inputs[c][group].scale), sums[c][v]);
    }
  }
}

// The same where two do.
template <class S, int C, int V>
HWY_INLINE void add_by_pairs(const WeightGroup* weights, const InputGroup* const (&inputs)[C], int64_t group,
                             VF (&sums)[C][V]) {
  hn::Vec<decltype(di16)> pairs[C][V];
  VI dots[C][V];
  HWY_UNROLL(8)
  for (int quad = 0; quad < kGroup / 4; ++quad) {
    HWY_UNROLL(16)
    for (int i = 0; i < C * V; ++i) {
      const int c = i / V, v = i % V;
      const auto x = broadcast_quad(inputs[c][group], quad), codes = hn::BitCast(di8, weights[v].codes[quad]);
      auto pair = S::kIsBytes ? hn::SatWidenMulPairwiseAdd(di16, hn::BitCast(du8, hn::Abs(codes)),
                                                           hn::IfNegativeThenNegOrUndefIfZero(codes, x))
                              : hn::SatWidenMulPairwiseAdd(di16, hn::BitCast(du8, codes), x);
      if (quad % S::kRun > 0) {
        pair = hn::Add(pair, pairs[c][v]);
      } else if (S::kHasBias) {
        pair = hn::Add(pair, hn::BitCast(di16, hn::Set(di32, inputs[c][group].bias[quad / S::kRun])));
      }
      pin(pair);
      pairs[c][v] = pair;
      if (quad % S::kRun < S::kRun - 1) continue;
      const auto factor =
          S::kHasFactors ? hn::BitCast(di16, weights[v].factor[quad / S::kSpanQuads]) : hn::Set(di16, 1);
      const VI dot = hn::WidenMulPairwiseAdd(di32, pair, factor);
      dots[c][v] = quad < S::kRun ? dot : hn::Add(dots[c][v], dot);
      pin(dots[c][v]);
    }
  }
  HWY_UNROLL(16)
  for (int i = 0; i < C * V; ++i) {
    const int c = i / V, v = i % V;
    const VF scale = hn::Set(df, inputs[c][group].scale);
    sums[c][v] = hn::MulAdd(hn::ConvertTo(df, dots[c][v]), S::kHasFactors ? scale : hn::Mul(weights[v].scale, scale),
                            sums[c][v]);
  }
}

// A product is summed a chunk at a time. The mins go straight into the total. The codes' products make a subtotal,
// which is then added to the total, times the block's scale where there is one.

template <class S, int C, int V>
HWY_INLINE void add_codes(const WeightGroup* weights, const InputGroup* const (&inputs)[C], int64_t group,
                          VF (&subtotals)[C][V]) {
  if constexpr (kPairDot) {
    add_by_pairs<S>(weights, inputs, group, subtotals);
  } else {
    add_by_quads<S>(weights, inputs, group, subtotals);
  }
}

template <class S, int C, int V>
HWY_INLINE void add_mins(const WeightGroup* weights, const InputGroup* const (&inputs)[C], int64_t group,
                         VF (&totals)[C][V]) {
  if constexpr (!S::kHasMin) return;
  HWY_UNROLL(2)
  for (int span = 0; span < S::kSpans; ++span) {
    HWY_UNROLL(16)
    for (int i = 0; i < C * V; ++i) {
      const int c = i / V, v = i % V;
      totals[c][v] = hn::MulAdd(weights[v].min[span], hn::Set(df, inputs[c][group].sum[span]), totals[c][v]);
    }
  }
}

}  // namespace hearth::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
