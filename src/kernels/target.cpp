#include "kernels/hook.h"
#include "kernels/product.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/target.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace hearth::kernels::HWY_NAMESPACE {

int64_t compiled_target() { return HWY_TARGET; }

}  // namespace hearth::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hearth::kernels {

HWY_EXPORT(compiled_target);

std::string target_name() { return hwy::TargetName(HWY_DYNAMIC_DISPATCH(compiled_target)()); }

void hold_to_avx2() { hwy::DisableTargets(HWY_AVX2 - 1); }

// Zen 5 gets more from its memory that way. Older cores need several streams to keep it busy.
bool reads_one_stream_best() {
#ifdef __x86_64__
  static const bool is_zen_5_or_later = [] {
    unsigned signature = 0, ignored = 0;
    __get_cpuid(1, &signature, &ignored, &ignored, &ignored);
    const unsigned family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    return __builtin_cpu_is("amd") && family >= 0x1a;
  }();
  return is_zen_5_or_later;
#else
  return false;
#endif
}

}  // namespace hearth::kernels
#endif
