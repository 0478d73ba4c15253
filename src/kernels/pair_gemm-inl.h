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
  const auto low_codes = hn::BitCast(di16, hn::MulAdd(low, low_factor, rounder));
  return hn::BitCast(du32, hn::OddEven(hn::BitCast(di16, high_codes), low_codes));
}

// Rounds a multiple of kPanel values to codes of length kCodeLength. Returns what one code is worth, which is not
// finite if a value is not.
HWY_INLINE float round_row(const float* HWY_RESTRICT in, int64_t size, Pair* HWY_RESTRICT out) {
  VF left = hn::Zero(df), right = hn::Zero(df);
  for (int64_t i = 0; i < size; i += kPanel) {
    const VF a = load_floats(in + i), b = load_floats(in + i + kLanes);
    left = hn::MulAdd(a, a, left);
    right = hn::MulAdd(b, b, right);
  }
  const VF length = hn::Sqrt(hn::SumOfLanes(df, hn::Add(left, right))), factor = code_factor(length, kCodeLength);
  for (int64_t i = 0; i < size; i += kPanel, out += kLanes) {
    hn::Store(round_pairs(load_floats(in + i), factor, load_floats(in + i + kLanes), factor), du32, out);
  }
  return hn::GetLane(length) * (1 / kCodeLength);
}

// A sum, in each lane, of the products of pairs of codes. Declare it with braces, as a WeightGroup is.
struct PairSum {
  HWY_INLINE void add(VU a, VU b) {
    sum = hn::ReorderWidenMulAccumulate(di32, hn::BitCast(di16, a), hn::BitCast(di16, b), sum, more);
    pin(sum);
  }
  HWY_INLINE VI total() const { return hn::RearrangeToOddPlusEven(sum, more); }

  VI sum, more;
};

template <int Rows, int Columns>
HWY_INLINE void clear(PairSum (&sums)[Rows][Columns]) {
  HWY_UNROLL(16)
  for (int i = 0; i < Rows * Columns; ++i) sums[i / Columns][i % Columns] = {hn::Zero(di32), hn::Zero(di32)};
}

// Rows of codes, and what one code of each is worth.
struct PairRows {
  PairRows from(int64_t row) const { return {pairs + row * stride, stride, units + row}; }

  Pair* pairs;
  int64_t stride;
  float* units;
};

// x86 needs two sums a row, and Arm four.
inline constexpr int kPairGemmRows = HWY_ARCH_X86 && kHas32Registers ? 8 : 4;

// c[row][kPanel] += a[row][depth] x panel[depth][kPanel] for the rows in [row, end), or = without Accumulate.
// `depth` counts pairs, and is a multiple of kLanes. The `lookahead` is told of the products as they are made.
template <bool Accumulate, int R = kPairGemmRows>
void gemm_pairs(const PairRows& a, int64_t row, int64_t end, int64_t depth, const Pair* HWY_RESTRICT panel,
                float* HWY_RESTRICT c, int64_t c_stride, auto& lookahead) {
  for (; row + R <= end; row += R) {
    const Pair* inputs = a.pairs + row * a.stride;
    PairSum sums[R][2]{};
    clear(sums);
    // Unrolled, because GCC copies every sum at the end of each pass.
    for (int64_t first = 0; first < depth; first += kLanes) {
      lookahead.step(2 * kLanes * kPanel * R);
      HWY_UNROLL(16)
      for (int64_t i = 0; i < kLanes; ++i) {
        const int64_t k = first + i;
        const VU left = hn::Load(du32, panel + k * kPanel), right = hn::Load(du32, panel + k * kPanel + kLanes);
        HWY_UNROLL(8)
        for (int r = 0; r < R; ++r) {
          const VU x = hn::Set(du32, inputs[r * a.stride + k]);
          sums[r][0].add(x, left);
          sums[r][1].add(x, right);
        }
      }
    }
    HWY_UNROLL(8)
    for (int r = 0; r < R; ++r) {
      const VF unit = hn::Set(df, a.units[row + r]);
      HWY_UNROLL(2)
      for (int v = 0; v < 2; ++v) {
        float* out = c + (row + r) * c_stride + v * kLanes;
        const VF sum = hn::ConvertTo(df, sums[r][v].total());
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
