// How a product for one or two columns walks its weights. It waits for memory, so the order of its reads sets its
// speed. For ggml's compute threads.
#if defined(HEARTH_KERNELS_STREAMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEARTH_KERNELS_STREAMS_INL_H
#undef HEARTH_KERNELS_STREAMS_INL_H
#else
#define HEARTH_KERNELS_STREAMS_INL_H
#endif

#include "kernels/product.h"
#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::kernels::HWY_NAMESPACE {

// How far ahead each lane requests its own stream: enough to cross the page boundaries at which the hardware's
// prefetching stops.
inline constexpr size_t kStreamLead = 512;

// A panel's last row is needed as soon as its first, so prefetching runs this much more than one panel ahead.
inline constexpr size_t kPrefetchMargin = 8192;

// The rows in the lanes: those from `row` on and `step` apart.
struct LaneRows {
  int64_t row, step;
};

// What to request while the lanes read their rows, a piece of each at a time.
class Lead {
 public:
  // Neighbouring rows ask for the next panel in address order. Otherwise each asks for what follows in its own stream.
  Lead(const ProductJob& job, LaneRows rows, int64_t lanes, size_t piece_bytes) {
    const bool in_order = rows.step == 1;
    const size_t to_next_panel = rows.row + lanes < job.end_row ? lanes * job.row_stride + kPrefetchMargin : 0;
    next_ =
        reinterpret_cast<uintptr_t>(job.weights + rows.row * job.row_stride) + (in_order ? to_next_panel : kStreamLead);
    lane_stride_ = in_order ? piece_bytes : rows.step * job.row_stride;
    piece_stride_ = in_order ? lanes * piece_bytes : piece_bytes;
  }

  HWY_INLINE uintptr_t address(int64_t lane) const { return next_ + lane * lane_stride_; }
  HWY_INLINE void next_piece() { next_ += piece_stride_; }

 private:
  uintptr_t next_;
  size_t lane_stride_, piece_stride_;
};

using MultiplyRows = void (*)(const ProductJob& job, LaneRows rows);

// Returns the first of the rows left over, which are fewer than the lanes.
inline int64_t multiply_streams(const ProductJob& job, int64_t lanes, MultiplyRows multiply_rows) {
  const auto request = [&](int64_t row, size_t bytes) {
    prefetch(reinterpret_cast<uintptr_t>(job.weights + row * job.row_stride), bytes);
  };
  int64_t first = job.first_row;
  if (job.in_one_stream) {
    request(first, lanes * job.row_stride + kPrefetchMargin);
    for (; first + lanes <= job.end_row; first += lanes) multiply_rows(job, {first, 1});
  }
  while (first + lanes <= job.end_row) {
    const int64_t run = ((job.end_row - first) / lanes - 1) | 1;  // odd, to keep the streams in different cache sets
    for (int64_t lane = 0; lane < lanes; ++lane) request(first + lane * run, kStreamLead);
    for (int64_t row = first; row < first + run; ++row) multiply_rows(job, {row, run});
    first += lanes * run;
  }
  return first;
}

HWY_INLINE void store_lanes(VF sums, float* out, int64_t step) {
  if (step == 1) return hn::StoreU(sums, df, out);
  HWY_ALIGN float lanes[kLanes];
  hn::Store(sums, df, lanes);
  for (int64_t lane = 0; lane < kLanes; ++lane) out[lane * step] = lanes[lane];
}

}  // namespace hearth::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
