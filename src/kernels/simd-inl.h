// Vector types, and the transposing load on which the kernels rest. Included once for each Highway target.
// For ggml's compute threads.
#if defined(HEARTH_KERNELS_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEARTH_KERNELS_SIMD_INL_H
#undef HEARTH_KERNELS_SIMD_INL_H
#else
#define HEARTH_KERNELS_SIMD_INL_H
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace hearth::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using DF = hn::ScalableTag<float>;
inline constexpr DF df;
inline constexpr hn::Repartition<int32_t, DF> di32;
inline constexpr hn::Repartition<uint32_t, DF> du32;
inline constexpr hn::Repartition<int16_t, DF> di16;
inline constexpr hn::Repartition<int8_t, DF> di8;
inline constexpr hn::Repartition<uint8_t, DF> du8;
using VF = hn::Vec<DF>;
using VI = hn::Vec<decltype(di32)>;
using VU = hn::Vec<decltype(du32)>;

inline constexpr int64_t kLanes = hn::MaxLanes(df);

// Inner loops work on two vectors side by side, so that each broadcast operand is used twice.
inline constexpr int64_t kPanel = 2 * kLanes;

inline constexpr bool kHas32Registers = HWY_ARCH_ARM_A64 || kLanes == 16;

// Keeps a running integer sum in its register. GCC otherwise regroups the additions, and spills their terms.
template <class V>
HWY_INLINE void pin([[maybe_unused]] V& sum) {
#if HWY_ARCH_X86 && HWY_COMPILER_GCC_ACTUAL && HWY_TARGET <= HWY_AVX2
  asm("" : "+v"(sum.raw));
#endif
}

// Sixteen bytes from each of kLanes rows: lane r of element i holds bytes [4i, 4i + 4) of row r. With a row to a
// lane, no sum is ever reduced across a vector, and so its order is the same however many tokens there are.
using Quads = std::array<VU, 4>;

HWY_INLINE VU load_every_fourth_row(const uint8_t* first, size_t stride) {
  const hn::Full128<uint8_t> d128;
#if HWY_MAX_BYTES == 16
  (void)stride;
  return hn::BitCast(du32, hn::LoadU(d128, first));
#else
  const hn::FixedTag<uint8_t, 32> d256;
  const auto low = hn::Combine(d256, hn::LoadU(d128, first + 4 * stride), hn::LoadU(d128, first));
#if HWY_MAX_BYTES == 32
  return hn::BitCast(du32, low);
#else
  const auto high = hn::Combine(d256, hn::LoadU(d128, first + 12 * stride), hn::LoadU(d128, first + 8 * stride));
  return hn::BitCast(du32, hn::Combine(du8, high, low));
#endif
#endif
}

// Transposes the 4 x 4 lanes in each 128 bits of the four vectors.
HWY_INLINE Quads interleave(VU a, VU b, VU c, VU d) {
  const hn::Repartition<uint64_t, DF> du64;
  const auto ab01 = hn::BitCast(du64, hn::InterleaveLower(du32, a, b));
  const auto ab23 = hn::BitCast(du64, hn::InterleaveUpper(du32, a, b));
  const auto cd01 = hn::BitCast(du64, hn::InterleaveLower(du32, c, d));
  const auto cd23 = hn::BitCast(du64, hn::InterleaveUpper(du32, c, d));
  return {hn::BitCast(du32, hn::InterleaveLower(du64, ab01, cd01)),
          hn::BitCast(du32, hn::InterleaveUpper(du64, ab01, cd01)),
          hn::BitCast(du32, hn::InterleaveLower(du64, ab23, cd23)),
          hn::BitCast(du32, hn::InterleaveUpper(du64, ab23, cd23))};
}

HWY_INLINE Quads load_quads(const uint8_t* first, size_t stride) {
  return interleave(load_every_fourth_row(first, stride), load_every_fourth_row(first + stride, stride),
                    load_every_fourth_row(first + 2 * stride, stride),
                    load_every_fourth_row(first + 3 * stride, stride));
}

// The same for 32 bytes of each row, which 512-bit vectors can do with half the loads.
HWY_INLINE std::array<VU, 8> load_eight_quads(const uint8_t* first, size_t stride) {
#if HWY_MAX_BYTES == 64
  const hn::Half<decltype(du8)> d256;
  alignas(64) static constexpr uint32_t kLow[] = {0, 1, 2, 3, 8, 9, 10, 11, 16, 17, 18, 19, 24, 25, 26, 27};
  alignas(64) static constexpr uint32_t kHigh[] = {4, 5, 6, 7, 12, 13, 14, 15, 20, 21, 22, 23, 28, 29, 30, 31};
  VU low[4], high[4];
  HWY_UNROLL(4)
  for (int i = 0; i < 4; ++i, first += stride) {
    const auto top = hn::Combine(du8, hn::LoadU(d256, first + 4 * stride), hn::LoadU(d256, first));
    const auto bottom = hn::Combine(du8, hn::LoadU(d256, first + 12 * stride), hn::LoadU(d256, first + 8 * stride));
    low[i] = hn::TwoTablesLookupLanes(du32, hn::BitCast(du32, top), hn::BitCast(du32, bottom),
                                      hn::SetTableIndices(du32, kLow));
    high[i] = hn::TwoTablesLookupLanes(du32, hn::BitCast(du32, top), hn::BitCast(du32, bottom),
                                       hn::SetTableIndices(du32, kHigh));
  }
  const Quads a = interleave(low[0], low[1], low[2], low[3]), b = interleave(high[0], high[1], high[2], high[3]);
#else
  const Quads a = load_quads(first, stride), b = load_quads(first + 16, stride);
#endif
  return {a[0], a[1], a[2], a[3], b[0], b[1], b[2], b[3]};
}

// out[column][row] = in[row][column], for kLanes rows and a multiple of eight columns. Strides count elements.
template <class T>
HWY_INLINE void transpose(const T* in, int64_t in_stride, int64_t columns, T* out, int64_t out_stride) {
  static_assert(sizeof(T) == 4);
  const hn::Rebind<T, DF> d;
  for (int64_t column = 0; column < columns; column += 8) {
    const auto quads = load_eight_quads(reinterpret_cast<const uint8_t*>(in + column), in_stride * sizeof(T));
    HWY_UNROLL(8)
    for (int i = 0; i < 8; ++i) hn::StoreU(hn::BitCast(d, quads[i]), d, out + (column + i) * out_stride);
  }
}

struct Sum {
  template <class V>
  HWY_INLINE V operator()(V a, V b) const {
    return hn::Add(a, b);
  }
};

// Compares lanes of T.
template <class T>
struct Largest {
  HWY_INLINE VU operator()(VU a, VU b) const {
    const hn::Repartition<T, DF> d;
    return hn::BitCast(du32, hn::Max(hn::BitCast(d, a), hn::BitCast(d, b)));
  }
};

// These two fold the lanes of each of kLanes vectors into one lane, in the same order for each, and with a third of the
// shuffles that it takes one vector at a time. This leaves, in every 128 bits, a lane for each of four vectors.
template <class V>
HWY_INLINE V fold_four(const auto& join, const V (&v)[4]) {
  const hn::DFromV<V> d;
  const hn::Repartition<uint64_t, DF> du64;
  const auto ab = hn::BitCast(du64, join(hn::InterleaveLower(d, v[0], v[1]), hn::InterleaveUpper(d, v[0], v[1])));
  const auto cd = hn::BitCast(du64, join(hn::InterleaveLower(d, v[2], v[3]), hn::InterleaveUpper(d, v[2], v[3])));
  return join(hn::BitCast(d, hn::InterleaveLower(du64, ab, cd)), hn::BitCast(d, hn::InterleaveUpper(du64, ab, cd)));
}

template <class V>
HWY_INLINE V fold_blocks([[maybe_unused]] const auto& join, const V (&fours)[kLanes / 4]) {
#if HWY_MAX_BYTES == 16
  return fours[0];
#else
  const hn::DFromV<V> d;
#if HWY_MAX_BYTES == 32
  const V low = fours[0], high = fours[1];
#else
  const V low = join(hn::InterleaveEvenBlocks(d, fours[0], fours[1]), hn::InterleaveOddBlocks(d, fours[0], fours[1]));
  const V high = join(hn::InterleaveEvenBlocks(d, fours[2], fours[3]), hn::InterleaveOddBlocks(d, fours[2], fours[3]));
#endif
  return join(hn::ConcatLowerLower(d, high, low), hn::ConcatUpperUpper(d, high, low));
#endif
}

// e^x to about two units in the last place. Zero where it would be subnormal, at most e^88, and NaN for NaN.
HWY_INLINE VF exp(VF x) {
  const VF limit = hn::Set(df, 88);
  x = hn::IfThenElse(hn::Gt(x, limit), limit, x);
  // Adding 1.5 * 2^23 rounds x / ln 2 to an integer n, and with 127 more leaves the exponent of 2^n in the low bits.
  const VF rounder = hn::Set(df, 0x1.8p23f + 127);
  const VF biased = hn::MulAdd(x, hn::Set(df, 1.44269504f), rounder), n = hn::Sub(biased, rounder);
  const VF r = hn::NegMulAdd(n, hn::Set(df, -2.12194440e-4f), hn::NegMulAdd(n, hn::Set(df, 0.693359375f), x));
  constexpr float kTaylor[] = {1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1, 1};
  VF series = hn::Set(df, 1.0f / 720);
  HWY_UNROLL(6)
  for (const float coefficient : kTaylor) series = hn::MulAdd(series, r, hn::Set(df, coefficient));
  const VF power = hn::BitCast(df, hn::ShiftLeft<23>(hn::BitCast(du32, biased)));
  return hn::IfThenZeroElse(hn::Lt(x, hn::Set(df, -87)), hn::Mul(series, power));
}

// Copies the first `count` of kPanel floats.
HWY_INLINE void copy_panel(const float* in, int64_t count, float* out) {
  if (HWY_LIKELY(count == kPanel)) {
    hn::StoreU(hn::LoadU(df, in), df, out);
    hn::StoreU(hn::LoadU(df, in + kLanes), df, out + kLanes);
  } else {
    std::copy_n(in, count, out);
  }
}

// The address need not be valid, which is why it is not a pointer.
HWY_INLINE void prefetch(uintptr_t address, size_t bytes) {
  HWY_UNROLL(8)
  for (size_t offset = 0; offset < bytes; offset += 64) {
    __builtin_prefetch(reinterpret_cast<const void*>(address + offset), 0, 2);  // NOLINT(performance-no-int-to-ptr)
  }
}

}  // namespace hearth::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
