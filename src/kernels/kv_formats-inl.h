// The types of a KV cache. For ggml's compute threads.
//
// Value i of a row is load(row, i) times a scale, which `scaled` applies and which holds for the kPanel values around
// it. Before a row is rounded it is measured, kStep values at a time: `add_squares` and `length` bound its Euclidean
// length, and `raise` and `magnitude` its largest value.
#if defined(HEARTH_KERNELS_KV_FORMATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEARTH_KERNELS_KV_FORMATS_INL_H
#undef HEARTH_KERNELS_KV_FORMATS_INL_H
#else
#define HEARTH_KERNELS_KV_FORMATS_INL_H
#endif

#include "kernels/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::kernels::HWY_NAMESPACE {

// The top half of each lane, as a 16-bit float.
template <class T>
HWY_INLINE VF top_halves(VU bits) {
  const auto halves = hn::TruncateTo(hn::Rebind<uint16_t, DF>(), hn::ShiftRight<16>(bits));
  return as_floats<T>(hn::BitCast(hn::Rebind<T, DF>(), halves));
}

// Magnitudes are compared by their bits, under which a NaN is the largest of all and so is not lost.
template <class T>
HWY_INLINE VU larger_magnitudes(VU largest, VU values) {
  using Bits = hwy::MakeSigned<T>;
  const hn::Repartition<Bits, DF> d;
  const auto magnitudes = hn::And(hn::BitCast(d, values), hn::Set(d, hwy::LimitsMax<Bits>()));
  return hn::BitCast(du32, hn::Max(hn::BitCast(d, largest), magnitudes));
}

template <class T>
struct FloatCache {
  static constexpr int64_t kStep = kPanel;
  using Magnitude = T;

  static HWY_INLINE VF load(const uint8_t* row, int64_t i) { return load_floats(reinterpret_cast<const T*>(row) + i); }
  static HWY_INLINE VF scaled(const uint8_t*, int64_t, VF factor) { return factor; }

  static HWY_INLINE VF add_squares(const uint8_t* row, int64_t i, VF sums) {
    const VF left = load(row, i), right = load(row, i + kLanes);
    return hn::MulAdd(right, right, hn::MulAdd(left, left, sums));
  }
  static HWY_INLINE VF length(VF squares) { return hn::Sqrt(squares); }

  static HWY_INLINE VU raise(const uint8_t* row, int64_t i, VU largest) {
    HWY_UNROLL(2)
    for (size_t at = 0; at < kStep * sizeof(T); at += sizeof(float) * kLanes) {
      largest = larger_magnitudes<T>(largest, hn::BitCast(du32, hn::LoadU(du8, row + i * sizeof(T) + at)));
    }
    return largest;
  }
  static HWY_INLINE VF magnitude(VU largest) {
    if constexpr (hwy::IsSame<T, float>()) {
      return hn::BitCast(df, largest);
    } else {
      return top_halves<T>(largest);
    }
  }
};

// Q8_0 and Q4_0: an f16 scale, then 32 bytes or 32 nibbles. A row is measured by its scales alone, which costs its
// codes a bit or two of the many that they have to spare.
template <int Bits>
struct QuantCache {
  static constexpr int64_t kStep = 32;
  static constexpr float kLargestCode = 1 << (Bits - 1);
  using Magnitude = hwy::float16_t;

  static HWY_INLINE const uint8_t* block(const uint8_t* row, uint64_t i) { return row + i / kStep * (2 + 4 * Bits); }
  template <class D>
  static HWY_INLINE auto scale_bits(D d, const uint8_t* row, int64_t i) {
    uint16_t half;
    hwy::CopyBytes<2>(block(row, i), &half);
    return hn::Set(d, half);
  }
  static HWY_INLINE VF scale(const uint8_t* row, int64_t i) {
    const auto halves = scale_bits(hn::Rebind<uint16_t, DF>(), row, i);
    return as_floats<hwy::float16_t>(hn::BitCast(hn::Rebind<hwy::float16_t, DF>(), halves));
  }

  static HWY_INLINE VF load(const uint8_t* row, uint64_t i) {
    const uint8_t* codes = block(row, i) + 2;
    if constexpr (Bits == 8) {
      const auto bytes = hn::LoadU(hn::Rebind<int8_t, DF>(), reinterpret_cast<const int8_t*>(codes + i % kStep));
      return hn::ConvertTo(df, hn::PromoteTo(di32, bytes));
    } else {
      const VI bytes = hn::PromoteTo(di32, hn::LoadU(hn::Rebind<uint8_t, DF>(), codes + i % 16));
      const VI nibbles = hn::And(hn::ShiftRightSame(bytes, static_cast<int>(i & 16) / 4), hn::Set(di32, 15));
      return hn::ConvertTo(df, hn::Sub(nibbles, hn::Set(di32, 8)));
    }
  }
  static HWY_INLINE VF scaled(const uint8_t* row, int64_t i, VF factor) { return hn::Mul(scale(row, i), factor); }

  // Every lane adds the same square, so their sum has it kLanes times.
  static HWY_INLINE VF add_squares(const uint8_t* row, int64_t i, VF sums) {
    return hn::MulAdd(scale(row, i), scale(row, i), sums);
  }
  static HWY_INLINE VF length(VF squares) {
    return hn::Sqrt(hn::Mul(squares, hn::Set(df, kLargestCode * kLargestCode * kStep / kLanes)));
  }

  static HWY_INLINE VU raise(const uint8_t* row, int64_t i, VU largest) {
    const auto scales = scale_bits(hn::Repartition<uint16_t, DF>(), row, i);
    return larger_magnitudes<Magnitude>(largest, hn::BitCast(du32, scales));
  }
  static HWY_INLINE VF magnitude(VU largest) {
    return hn::Mul(top_halves<Magnitude>(largest), hn::Set(df, kLargestCode));
  }
};

}  // namespace hearth::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
