// Converts rows of unquantised weights, or of the KV cache, to floats.
// For ggml's compute threads.
#if defined(HEARTH_KERNELS_WIDEN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEARTH_KERNELS_WIDEN_INL_H
#undef HEARTH_KERNELS_WIDEN_INL_H
#else
#define HEARTH_KERNELS_WIDEN_INL_H
#endif

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::kernels::HWY_NAMESPACE {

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

// Pads `out` with zeros to a multiple of kPanel.
template <class T>
void widen(const uint8_t* bytes, int64_t count, float* out) {
  const hn::Rebind<T, DF> d;
  const T* in = reinterpret_cast<const T*>(bytes);
  for (; count >= kPanel; count -= kPanel, in += kPanel, out += kPanel) {
    hn::Store(load_floats(in), df, out);
    hn::Store(load_floats(in + kLanes), df, out + kLanes);
  }
  if (count > 0) {
    hn::Store(as_floats<T>(hn::LoadN(d, in, count)), df, out);
    hn::Store(count > kLanes ? as_floats<T>(hn::LoadN(d, in + kLanes, count - kLanes)) : hn::Zero(df), df,
              out + kLanes);
  }
}

}  // namespace hearth::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
