#include "roofline.h"

#include <algorithm>
#include <functional>
#include <thread>
#include <vector>

#include "base/clock.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "roofline.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace hearth::bench::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Returns the number of operations. The chains are enough to hide the latency of four pipes, or of two on AVX2.
double multiply_add(int64_t passes, float* sink) {
  const hn::ScalableTag<float> d;
  constexpr int kChains = HWY_ARCH_ARM_A64 ? 20 : 12;
  const auto factor = hn::Set(d, *sink);
  hn::Vec<decltype(d)> sums[kChains];
  HWY_UNROLL(20)
  for (int i = 0; i < kChains; ++i) sums[i] = hn::Iota(d, i);
  for (int64_t pass = 0; pass < passes; ++pass) {
    HWY_UNROLL(20)
    for (auto& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
  HWY_UNROLL(20)
  for (const auto& sum : sums) *sink += hn::ReduceSum(d, sum);
  return 2.0 * static_cast<double>(passes * kChains * hn::Lanes(d));
}

}  // namespace hearth::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hearth::bench {
namespace {

HWY_EXPORT(multiply_add);

// `work` takes a thread's index, and returns how much it did.
double best_rate(int threads, const std::function<double(int)>& work) {
  double best = 0;
  for (int attempt = 0; attempt < 5; ++attempt) {
    std::vector<double> amounts(threads);
    std::vector<std::thread> team;
    team.reserve(threads);
    const Stopwatch watch;
    for (int i = 0; i < threads; ++i) team.emplace_back([&, i] { amounts[i] = work(i); });
    for (std::thread& thread : team) thread.join();
    best = std::max(best, amounts[0] * threads / watch.seconds());
  }
  return best;
}

// Touches every cache line, in `streams` places at once: some cores need several to keep the memory busy.
void read_lines(const volatile char* bytes, size_t size, size_t streams) {
  const size_t length = size / streams;
  for (size_t at = 0; at < length; at += 64) {
    for (size_t stream = 0; stream < streams; ++stream) (void)bytes[stream * length + at];
  }
}

}  // namespace

double Roofline::flops() const {
  return best_rate(threads_, [](int) {
    float sink = 0.5f;
    return HWY_DYNAMIC_DISPATCH(multiply_add)(10'000'000, &sink);
  });
}

double Roofline::bandwidth() const {
  const size_t share = memory_.size() / threads_;
  double best = 0;
  for (const size_t streams : {1, 3, 7}) {
    best = std::max(best, best_rate(threads_, [&](int thread) {
                      read_lines(memory_.data() + thread * share, share, streams);
                      return static_cast<double>(share);
                    }));
  }
  return best;
}

}  // namespace hearth::bench
#endif
