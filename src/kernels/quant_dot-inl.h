// Dot products of 32 small integer weights with 32 activations rounded to bytes, a weight row to a lane.
// For ggml's compute threads.
#if defined(HEARTH_KERNELS_QUANT_DOT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEARTH_KERNELS_QUANT_DOT_INL_H
#undef HEARTH_KERNELS_QUANT_DOT_INL_H
#else
#define HEARTH_KERNELS_QUANT_DOT_INL_H
#endif

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::kernels::HWY_NAMESPACE {

inline constexpr int kGroup = 32;

// x86 with VNNI multiplies unsigned by signed bytes four at a time, and Arm signed by signed. Other x86 goes through
// 16-bit sums of two products.
inline constexpr bool kUnsignedQuadDot = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL;
inline constexpr bool kSignedQuadDot = !HWY_ARCH_X86;

// What the arithmetic must know of a format: weight = scale * (code - zero) + min. Codes are unsigned and below
// 2^Bits, except that 8-bit codes come from `byte_codes`. A scale and a min cover Span weights.
template <int Bits, int Span, bool HasMin>
struct Scheme {
  static constexpr int kBits = Bits;
  static constexpr int kSpans = kGroup / Span;
  static constexpr int kSpanQuads = Span / 4;
  static constexpr bool kHasMin = HasMin;
};

// Signed bytes in the form that this target multiplies best, and the `zero` that goes with it.
inline constexpr int kByteZero = kUnsignedQuadDot ? 128 : 0;
HWY_INLINE VU byte_codes(VU bytes) { return kUnsignedQuadDot ? hn::Xor(bytes, hn::Set(du32, 0x80808080)) : bytes; }

// 32 weights of each of kLanes rows. Declare it with braces: on Arm, Clang cannot compile its implicit constructor.
struct WeightGroup {
  VU codes[kGroup / 4];
  VF scale[2];
  VF min[2];
};

// 32 activations: value = scale * code.
struct InputGroup {
  int8_t codes[kGroup];
  float scale;
  int32_t bias[2];  // for each span: -zero * the sum of its codes
  float sum[2];     // for each span: the sum of its codes
};

HWY_INLINE auto broadcast_quad(const InputGroup& input, int quad) {
  int32_t bytes;
  hwy::CopyBytes<4>(input.codes + 4 * quad, &bytes);
  return hn::BitCast(di8, hn::Set(di32, bytes));
}

// dots[c][v] += the integer dot product over one span, for C columns and V vectors of rows.
template <class S, int C, int V>
HWY_INLINE void add_span_dots(const WeightGroup* weights, const InputGroup* const (&inputs)[C], int64_t group, int span,
                              VI (&dots)[C][V]) {
  // Two products of a 4-bit code and a byte are at most 3,810, so eight such sums fit 16 bits.
  constexpr int kRun = S::kBits == 8 ? 1 : HWY_MIN(S::kSpanQuads, 8 >> (S::kBits - 4));
  [[maybe_unused]] hn::Vec<decltype(di16)> pairs[C][V];
  HWY_UNROLL(8)
  for (int i = 0; i < S::kSpanQuads; ++i) {
    const int quad = span * S::kSpanQuads + i;
    HWY_UNROLL(8)
    for (int c = 0; c < C; ++c) {
      const auto x = broadcast_quad(inputs[c][group], quad);
      HWY_UNROLL(2)
      for (int v = 0; v < V; ++v) {
        const auto as_unsigned = hn::BitCast(du8, weights[v].codes[quad]);
        const auto as_signed = hn::BitCast(di8, weights[v].codes[quad]);
        if constexpr (kUnsignedQuadDot) {
          dots[c][v] = hn::SumOfMulQuadAccumulate(di32, as_unsigned, x, dots[c][v]);
        } else if constexpr (kSignedQuadDot) {
          dots[c][v] = hn::SumOfMulQuadAccumulate(di32, as_signed, x, dots[c][v]);
        } else {
          const auto pair = S::kBits == 8 ? hn::SatWidenMulPairwiseAdd(di16, hn::BitCast(du8, hn::Abs(as_signed)),
                                                                       hn::IfNegativeThenNegOrUndefIfZero(as_signed, x))
                                          : hn::SatWidenMulPairwiseAdd(di16, as_unsigned, x);
          pairs[c][v] = i % kRun == 0 ? pair : hn::Add(pairs[c][v], pair);
          pin(pairs[c][v]);
          if (i % kRun == kRun - 1) {
            dots[c][v] = hn::Add(dots[c][v], hn::WidenMulPairwiseAdd(di32, pairs[c][v], hn::Set(di16, 1)));
            pin(dots[c][v]);
          }
        }
      }
    }
  }
}

// sums[c][v] += weights[v] . inputs[c][group]
template <class S, int C, int V>
HWY_INLINE void add_group(const WeightGroup* weights, const InputGroup* const (&inputs)[C], int64_t group,
                          VF (&sums)[C][V]) {
  HWY_UNROLL(2)
  for (int span = 0; span < S::kSpans; ++span) {
    VI dots[C][V];
    HWY_UNROLL(8)
    for (int c = 0; c < C; ++c) {
      HWY_UNROLL(2)
      for (int v = 0; v < V; ++v) dots[c][v] = hn::Set(di32, S::kHasMin ? 0 : inputs[c][group].bias[span]);
    }
    add_span_dots<S>(weights, inputs, group, span, dots);
    HWY_UNROLL(8)
    for (int c = 0; c < C; ++c) {
      const InputGroup& input = inputs[c][group];
      HWY_UNROLL(2)
      for (int v = 0; v < V; ++v) {
        VF dot = hn::Mul(hn::ConvertTo(df, dots[c][v]), weights[v].scale[span]);
        if constexpr (S::kHasMin) dot = hn::MulAdd(weights[v].min[span], hn::Set(df, input.sum[span]), dot);
        sums[c][v] = hn::MulAdd(dot, hn::Set(df, input.scale), sums[c][v]);
      }
    }
  }
}

}  // namespace hearth::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
