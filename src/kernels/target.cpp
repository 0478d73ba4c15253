#include "kernels/hook.h"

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

}  // namespace hearth::kernels
#endif
