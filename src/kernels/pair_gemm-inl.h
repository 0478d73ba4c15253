// Attention's matrix product, on operands rounded to 16-bit codes: x86 multiplies those twice as fast as floats.
//
// A row is scaled so that its codes have a given Euclidean length. That bounds every dot product below 2^31 however
// the values are spread, and leaves the codes of a 256-wide row about as precise as f16.
// For ggml's compute threads.
#if defined(HEARTH_KERNELS_PAIR_GEMM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEARTH_KERNELS_PAIR_GEMM_INL_H
#undef HEARTH_KERNELS_PAIR_GEMM_INL_H
#else
#define HEARTH_KERNELS_PAIR_GEMM_INL_H
#endif

#include <cmath>

#include "kernels/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::kernels::HWY_NAMESPACE {

// Two codes. They are elements i and i + kLanes of a run of kPanel values, which needs no shuffle.
using Pair = uint32_t;

inline constexpr float kCodeLength = 32760;

// Where a row is too small for its square to be exact, its codes are zero.
HWY_INLINE VF code_factor(VF length, float code_length) {
  return hn::IfThenZeroElse(hn::Lt(length, hn::Set(df, 1e-15f)), hn::Div(hn::Set(df, code_length), length));
}

// Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
HWY_INLINE VU round_pairs(VF low, VF low_factor, VF high, VF high_factor) {
  const VF rounder = hn::Set(df, 0x1.8p23f);
  const VU high_codes = hn::ShiftLeft<16>(hn::BitCast(du32, hn::MulAdd(high, high_factor, rounder)));
  return hn::OrAnd(high_codes, hn::BitCast(du32, hn::MulAdd(low, low_factor, rounder)), hn::Set(du32, 0xffff));
}

// In these three, `size` is a multiple of kPanel.
template <class T>
HWY_INLINE float sum_of_squares(const T* in, int64_t size) {
  VF left = hn::Zero(df), right = hn::Zero(df);
  HWY_UNROLL(4)
  for (int64_t i = 0; i < size; i += kPanel) {
    const VF a = load_floats(in + i), b = load_floats(in + i + kLanes);
    left = hn::MulAdd(a, a, left);
    right = hn::MulAdd(b, b, right);
  }
  return hn::ReduceSum(df, hn::Add(left, right));
}

template <class T>
HWY_INLINE void round_scaled(const T* HWY_RESTRICT in, int64_t size, VF factor, Pair* HWY_RESTRICT out) {
  HWY_UNROLL(4)
  for (int64_t i = 0; i < size; i += kPanel, out += kLanes) {
    hn::Store(round_pairs(load_floats(in + i), factor, load_floats(in + i + kLanes), factor), du32, out);
  }
}

// Rounds to codes of length kCodeLength. Returns what one code is worth, which is not finite if a value is not.
HWY_INLINE float round_row(const float* HWY_RESTRICT in, int64_t size, Pair* HWY_RESTRICT out) {
  const VF length = hn::Sqrt(hn::Set(df, sum_of_squares(in, size)));
  round_scaled(in, size, code_factor(length, kCodeLength), out);
  return hn::GetLane(length) * (1 / kCodeLength);
}

// Rows of codes, and what one code of each is worth.
struct PairRows {
  Pair* pairs;
  int64_t stride;
  float* units;
};

// x86 needs two sums a row, and Arm four.
inline constexpr int kPairGemmRows = HWY_ARCH_X86 && kHas32Registers ? 8 : 4;

// c[row][kPanel] += a[row][depth] x panel[depth][kPanel] for the rows in [row, end), or = without Accumulate.
// `depth` counts pairs, and is a multiple of kLanes. `lookahead.step()` is called for every kLanes of them and every R
// rows.
template <bool Accumulate, int R = kPairGemmRows>
void gemm_pairs(const PairRows& a, int64_t row, int64_t end, int64_t depth, const Pair* HWY_RESTRICT panel,
                float* HWY_RESTRICT c, int64_t c_stride, auto& lookahead) {
  for (; row + R <= end; row += R) {
    const Pair* inputs = a.pairs + row * a.stride;
    VI sums[R][2], more[R][2];
    HWY_UNROLL(8)
    for (int r = 0; r < R; ++r) sums[r][0] = sums[r][1] = more[r][0] = more[r][1] = hn::Zero(di32);
    // Unrolled, because GCC copies every sum at the end of each pass.
    for (int64_t first = 0; first < depth; first += kLanes) {
      lookahead.step();
      HWY_UNROLL(16)
      for (int64_t i = 0; i < kLanes; ++i) {
        const int64_t k = first + i;
        const auto left = hn::BitCast(di16, hn::Load(du32, panel + k * kPanel));
        const auto right = hn::BitCast(di16, hn::Load(du32, panel + k * kPanel + kLanes));
        HWY_UNROLL(8)
        for (int r = 0; r < R; ++r) {
          const auto x = hn::BitCast(di16, hn::Set(du32, inputs[r * a.stride + k]));
          sums[r][0] = hn::ReorderWidenMulAccumulate(di32, x, left, sums[r][0], more[r][0]);
          sums[r][1] = hn::ReorderWidenMulAccumulate(di32, x, right, sums[r][1], more[r][1]);
          pin(sums[r][0]);
          pin(sums[r][1]);
        }
      }
    }
    HWY_UNROLL(8)
    for (int r = 0; r < R; ++r) {
      const VF unit = hn::Set(df, a.units[row + r]);
      HWY_UNROLL(2)
      for (int v = 0; v < 2; ++v) {
        float* out = c + (row + r) * c_stride + v * kLanes;
        const VF sum = hn::ConvertTo(df, hn::RearrangeToOddPlusEven(sums[r][v], more[r][v]));
        hn::Store(Accumulate ? hn::MulAdd(sum, unit, hn::Load(df, out)) : hn::Mul(sum, unit), df, out);
      }
    }
  }
  if constexpr (R > 1) {
    if (row < end) gemm_pairs<Accumulate, R / 2>(a, row, end, depth, panel, c, c_stride, lookahead);
  }
}

}  // namespace hearth::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
