// Converts rows of unquantised weights, or of the KV cache, to floats.
// For ggml's compute threads.
#if defined(HEARTH_KERNELS_WIDEN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEARTH_KERNELS_WIDEN_INL_H
#undef HEARTH_KERNELS_WIDEN_INL_H
#else
#define HEARTH_KERNELS_WIDEN_INL_H
#endif

#include <ggml.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::kernels::HWY_NAMESPACE {

// Writes `count` values as pieces of kPanel floats, `piece_stride` apart: a stride of kPanel gives a plain row.
// The last piece may be padded with zeros.
using Widen = void (*)(const uint8_t* in, int64_t count, float* out, int64_t piece_stride);

inline constexpr bool kConvertsHalves = HWY_ARCH_ARM_A64 || kLanes > 4;

template <class T>
HWY_INLINE VF as_floats(hn::Vec<hn::Rebind<T, DF>> v) {
  if constexpr (hwy::IsSame<T, float>()) {
    return v;
  } else if constexpr (hwy::IsSame<T, hwy::float16_t>() && !kConvertsHalves) {
    // Highway's emulation reads infinities and NaNs as numbers from 65,536 up.
    const VF plain = hn::PromoteTo(df, v);
    return hn::IfThenElse(hn::Ge(hn::Abs(plain), hn::Set(df, 65536)), hn::Or(plain, hn::Inf(df)), plain);
  } else {
    return hn::PromoteTo(df, v);
  }
}

template <class T>
HWY_INLINE VF load_floats(const T* in) {
  return as_floats<T>(hn::LoadU(hn::Rebind<T, DF>(), in));
}

template <class T>
void widen_floats(const uint8_t* bytes, int64_t count, float* out, int64_t piece_stride) {
  const hn::Rebind<T, DF> d;
  const T* in = reinterpret_cast<const T*>(bytes);
  for (; count >= kPanel; count -= kPanel, in += kPanel, out += piece_stride) {
    hn::Store(load_floats(in), df, out);
    hn::Store(load_floats(in + kLanes), df, out + kLanes);
  }
  if (count > 0) {
    hn::Store(as_floats<T>(hn::LoadN(d, in, count)), df, out);
    hn::Store(count > kLanes ? as_floats<T>(hn::LoadN(d, in + kLanes, count - kLanes)) : hn::Zero(df), df,
              out + kLanes);
  }
}

// Q8_0 and Q4_0: an f16 scale, then 32 bytes or 32 nibbles.
template <int Bits>
void widen_blocks(const uint8_t* in, int64_t count, float* out, int64_t piece_stride) {
  for (; count > 0; count -= 32, in += 2 + 4 * Bits, out += 32 / kPanel * piece_stride) {
    uint16_t half;
    hwy::CopyBytes<2>(in, &half);
    const VF scale =
        hn::PromoteTo(df, hn::BitCast(hn::Rebind<hwy::float16_t, DF>(), hn::Set(hn::Rebind<uint16_t, DF>(), half)));
    HWY_UNROLL(8)
    for (int i = 0; i < 32; i += kLanes) {
      VI codes;
      if constexpr (Bits == 8) {
        codes = hn::PromoteTo(di32, hn::LoadU(hn::Rebind<int8_t, DF>(), reinterpret_cast<const int8_t*>(in + 2 + i)));
      } else {
        const VI bytes = hn::PromoteTo(di32, hn::LoadU(hn::Rebind<uint8_t, DF>(), in + 2 + i % 16));
        codes = hn::Sub(i < 16 ? hn::And(bytes, hn::Set(di32, 15)) : hn::ShiftRight<4>(bytes), hn::Set(di32, 8));
      }
      hn::Store(hn::Mul(scale, hn::ConvertTo(df, codes)), df, out + i / kPanel * piece_stride + i % kPanel);
    }
  }
}

// Null for a type that has no conversion.
inline Widen widen_for(ggml_type type) {
  switch (type) {
    case GGML_TYPE_F32:
      return widen_floats<float>;
    case GGML_TYPE_F16:
      return widen_floats<hwy::float16_t>;
    case GGML_TYPE_BF16:
      return widen_floats<hwy::bfloat16_t>;
    case GGML_TYPE_Q8_0:
      return widen_blocks<8>;
    case GGML_TYPE_Q4_0:
      return widen_blocks<4>;
    default:
      return nullptr;
  }
}

}  // namespace hearth::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
