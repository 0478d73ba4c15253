// Products with quantised weights. Activations are rounded to bytes, with a scale for every 32.
#include <algorithm>
#include <cstring>

#include "kernels/product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quant_product.cpp"
#include <hwy/foreach_target.h>

#include "kernels/codebook_formats-inl.h"
#include "kernels/formats-inl.h"
#include "kernels/streams-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kChunkGroups = kChunk / kGroup;

// Each column needs an integer sum for both vectors of the panel in registers, and its float sums there if they fit.
constexpr int kTileColumns = kHas32Registers ? 6 : 4;

// To unpack weights takes about as long as to multiply them by this many columns.
constexpr int64_t kUnpackColumns = 3;

// Two sums over that many quads of codes: of the first two codes of each, and of the last two.
template <int Quads>
HWY_INLINE std::array<int32_t, 2> sum_halves(const int8_t* first) {
  const hn::FixedTag<int8_t, 4 * std::min(Quads, 4)> d8;
  const hn::Repartition<uint8_t, decltype(d8)> du;
  const hn::Repartition<int16_t, decltype(d8)> d16;
  const hn::Repartition<int32_t, decltype(d8)> d32;
  auto pairs = hn::SatWidenMulPairwiseAdd(d16, hn::Set(du, 1), hn::LoadU(d8, first));
  if constexpr (Quads == 8)
    pairs = hn::Add(pairs, hn::SatWidenMulPairwiseAdd(d16, hn::Set(du, 1), hn::LoadU(d8, first + 16)));
  return {hn::ReduceSum(d32, hn::PromoteEvenTo(d32, pairs)), hn::ReduceSum(d32, hn::PromoteOddTo(d32, pairs))};
}

template <class S, int Zero>
HWY_INLINE void add_sums(InputGroup& group) {
  if constexpr (S::kHasMin) {
    for (int span = 0; span < S::kSpans; ++span) {
      const auto [low, high] = sum_halves<S::kSpanQuads>(group.codes + 4 * S::kSpanQuads * span);
      group.sum[span] = group.scale * static_cast<float>(low + high);
    }
  } else if constexpr (S::kHasBias) {
    for (int run = 0; run < kGroup / 4 / S::kRun; ++run) {
      const auto [low, high] = sum_halves<S::kRun>(group.codes + 4 * S::kRun * run);
      const uint32_t halves = static_cast<uint16_t>(-Zero * low) | static_cast<uint32_t>(-Zero * high) << 16;
      group.bias[run] = kPairDot ? static_cast<int32_t>(halves) : -Zero * (low + high);
    }
  }
}

template <class S, int Zero>
void pack(const float* in, int64_t depth, std::byte* out, size_t chunk_stride) {
  const hn::Rebind<int8_t, DF> d8;
  const auto group_at = [&](int64_t g) -> InputGroup& {
    return reinterpret_cast<InputGroup*>(out + g / kChunkGroups * chunk_stride)[g % kChunkGroups];
  };
  for (int64_t g = 0; g < depth / kGroup; ++g, in += kGroup) {
    InputGroup& group = group_at(g);
    VF peak = hn::Zero(df);
    HWY_UNROLL(8)
    for (int i = 0; i < kGroup; i += kLanes) peak = hn::Max(peak, hn::Abs(hn::LoadU(df, in + i)));
    const float largest = hn::ReduceMax(df, peak);
    const VF to_code = hn::Set(df, largest > 1e-36f ? 127 / largest : 0);  // any smaller, and the quotient overflows
    group.scale = largest / 127;
    HWY_UNROLL(8)
    for (int i = 0; i < kGroup; i += kLanes) {
      hn::StoreU(hn::DemoteTo(d8, hn::NearestInt(hn::Mul(hn::LoadU(df, in + i), to_code))), d8, group.codes + i);
    }
  }
  // In a pass of its own, since a load must wait for the narrower stores just before it.
  for (int64_t g = 0; g < depth / kGroup; ++g) add_sums<S, Zero>(group_at(g));
}

const InputGroup* chunk_of(const ProductJob& job, const Column& column, int64_t chunk) {
  return reinterpret_cast<const InputGroup*>(column.in + chunk * job.chunk_stride);
}

// The first of the rows in the lanes, and the bytes from one lane's row to the next's.
struct Panel {
  const uint8_t* rows;
  size_t stride;
};

// Spreads the requests for a range of memory over `steps` steps.
class Prefetcher {
 public:
  Prefetcher(uintptr_t begin, size_t bytes, int64_t steps)
      : next_(begin), end_(begin + bytes), step_(round_up(ceil_div(bytes, steps), kCacheLine)) {}

  HWY_INLINE void step() {
    for (const uintptr_t stop = std::min(end_, next_ + step_); next_ < stop; next_ += kCacheLine) prefetch(next_, 1);
  }

 private:
  uintptr_t next_, end_;
  size_t step_;
};

template <class F>
constexpr size_t kChunkBytes = kChunkGroups / F::kGroups * F::kBytes;

// Emits the groups of one chunk, or of the part of one that ends a row. Returns what their subtotal is multiplied by.
template <class F>
HWY_INLINE VF unpack_groups(const uint8_t* first, size_t stride, int64_t groups, auto& emit) {
  if constexpr (F::Arithmetic::kHasFactors) {
    static_assert(F::kGroups == kChunkGroups);
    return F::unpack({first, stride}, emit);
  } else {
    for (int64_t group = 0; group < groups; ++group) F::unpack({first + group * F::kBytes, stride}, emit);
    return hn::Set(df, 1);
  }
}

// For one or two columns the weights are used as they are unpacked, and never stored.
template <class F, int C>
struct MultiplySink {
  HWY_INLINE void operator()(const WeightGroup& group) {
    // A piece is a chunk, and its requests are spread over its groups.
    HWY_UNROLL(2)
    for (int64_t lane = index; lane < kLanes; lane += kChunkGroups) prefetch(lead.address(lane), kChunkBytes<F>);
    add_mins<typename F::Arithmetic>(&group, inputs, index, totals);
    add_codes<typename F::Arithmetic>(&group, inputs, index++, subtotals);
  }

  Lead lead;
  VF totals[C][1], subtotals[C][1];
  const InputGroup* inputs[C];
  int64_t index;  // of the group in its chunk
};

// For kLanes rows.
template <class F, int C>
void multiply_directly(const ProductJob& job, LaneRows rows) {
  const auto [row, step] = rows;
  const int64_t groups = job.depth / kGroup;
  const uint8_t* first = job.weights + row * job.row_stride;
  const size_t stride = step * job.row_stride;
  MultiplySink<F, C> sink{.lead = {job, rows, kLanes, kChunkBytes<F>}};
  HWY_UNROLL(2)
  for (int c = 0; c < C; ++c) sink.totals[c][0] = hn::Zero(df);
  for (int64_t chunk = 0; chunk * kChunkGroups < groups; ++chunk, first += kChunkBytes<F>) {
    HWY_UNROLL(2)
    for (int c = 0; c < C; ++c) {
      sink.inputs[c] = chunk_of(job, job.columns[c], chunk);
      sink.subtotals[c][0] = hn::Zero(df);
    }
    sink.index = 0;
    const VF scale = unpack_groups<F>(first, stride, std::min(kChunkGroups, groups - chunk * kChunkGroups), sink);
    HWY_UNROLL(2)
    for (int c = 0; c < C; ++c) sink.totals[c][0] = hn::MulAdd(sink.subtotals[c][0], scale, sink.totals[c][0]);
    sink.lead.next_piece();
  }
  HWY_UNROLL(2)
  for (int c = 0; c < C; ++c) store_lanes(sink.totals[c][0], job.columns[c].out + row, step);
}

template <class F>
struct StoreSink {
  HWY_INLINE void operator()(const WeightGroup& group) {
    prefetcher.step();
    WeightGroup* out = &(*groups++)[vector];
    HWY_UNROLL(8)
    for (int i = 0; i < kGroup / 4; ++i) out->codes[i] = group.codes[i];
    HWY_UNROLL(2)
    for (int span = 0; span < F::Arithmetic::kSpans; ++span) {
      if constexpr (F::Arithmetic::kHasFactors) out->factor[span] = group.factor[span];
      if constexpr (F::Arithmetic::kHasMin) out->min[span] = group.min[span];
    }
    if constexpr (!F::Arithmetic::kHasFactors) out->scale = group.scale;
  }

  WeightGroup (*groups)[2];
  int vector;
  Prefetcher& prefetcher;
};

// One chunk of the two vectors of a panel's rows.
struct UnpackedChunk {
  WeightGroup groups[kChunkGroups][2];
  VF scales[2];
};

template <class F>
void unpack_chunk(const Panel& panel, int64_t chunk, int64_t groups, UnpackedChunk& out, Prefetcher prefetcher) {
  for (int v = 0; v < 2; ++v) {
    const uint8_t* first = panel.rows + v * kLanes * panel.stride + chunk * kChunkBytes<F>;
    StoreSink<F> sink{out.groups, v, prefetcher};
    out.scales[v] = unpack_groups<F>(first, panel.stride, groups, sink);
  }
}

// sums[column][kPanel] += one unpacked chunk times the columns from `first` on, C at a time.
template <class S, int C = kTileColumns>
void multiply_chunk(const ProductJob& job, int64_t chunk, int64_t groups, const UnpackedChunk& weights, float* sums,
                    size_t first, Prefetcher prefetcher) {
  for (; first + C <= job.columns.size(); first += C) {
    const InputGroup* inputs[C];
    VF subtotals[C][2], totals[C][2];
    HWY_UNROLL(8)
    for (int c = 0; c < C; ++c) {
      inputs[c] = chunk_of(job, job.columns[first + c], chunk);
      subtotals[c][0] = subtotals[c][1] = hn::Zero(df);
    }
    for (int64_t group = 0; group < groups; ++group) {
      prefetcher.step();
      add_codes<S>(weights.groups[group], inputs, group, subtotals);
    }
    float* stored = sums + first * kPanel;
    HWY_UNROLL(16)
    for (int i = 0; i < 2 * C; ++i) totals[i / 2][i % 2] = hn::Load(df, stored + i * kLanes);
    for (int64_t group = 0; group < groups; ++group) add_mins<S>(weights.groups[group], inputs, group, totals);
    HWY_UNROLL(16)
    for (int i = 0; i < 2 * C; ++i) {
      const int c = i / 2, v = i % 2;
      hn::Store(hn::MulAdd(subtotals[c][v], weights.scales[v], totals[c][v]), df, stored + i * kLanes);
    }
  }
  if constexpr (C > 1) {
    if (first < job.columns.size()) multiply_chunk<S, C - 1>(job, chunk, groups, weights, sums, first, prefetcher);
  }
}

struct Buffers {
  Buffers(Arena& arena, const ProductJob& job, size_t row_bytes)
      : unpacked(arena.take<UnpackedChunk>(1)),
        sums(arena.take<float>(job.columns.size() * kPanel)),
        last_panel(arena.take<uint8_t>(kPanel * row_bytes)) {}

  UnpackedChunk* unpacked;
  float* sums;          // [column][kPanel]
  uint8_t* last_panel;  // a copy, padded with zero rows, where the matrix ends inside a panel
};

// With more columns the lanes hold neighbouring rows, so that the results are written as vectors. No hardware
// prefetcher follows those strides, so while one panel is multiplied the next is requested, in address order and at an
// even pace.
template <class F>
void multiply_panels(const ProductJob& job, int64_t first_row, const Worker& worker) {
  const int64_t groups = job.depth / kGroup;
  const int64_t columns = std::ssize(job.columns);
  const size_t row_bytes = groups / F::kGroups * F::kBytes;
  const auto buffers = worker.local<Buffers>(job, row_bytes);
  // No earlier panel has asked for the first.
  prefetch(reinterpret_cast<uintptr_t>(job.weights + first_row * job.row_stride), kPanel * row_bytes + kPrefetchMargin);
  for (int64_t row = first_row; row < job.end_row; row += kPanel) {
    const int64_t rows = std::min(kPanel, job.end_row - row);
    Panel panel{job.weights + row * job.row_stride, job.row_stride};
    uintptr_t ahead = reinterpret_cast<uintptr_t>(panel.rows) + kPanel * panel.stride + kPrefetchMargin;
    if (rows < kPanel) {
      std::memset(buffers.last_panel, 0, kPanel * row_bytes);
      for (int64_t r = 0; r < rows; ++r) {
        std::memcpy(buffers.last_panel + r * row_bytes, panel.rows + r * panel.stride, row_bytes);
      }
      panel = {buffers.last_panel, row_bytes};
    }
    std::fill_n(buffers.sums, job.columns.size() * kPanel, 0.0f);
    for (int64_t chunk = 0; chunk * kChunkGroups < groups; ++chunk) {
      const int64_t count = std::min(kChunkGroups, groups - chunk * kChunkGroups);
      const size_t bytes = kPanel * count / F::kGroups * F::kBytes;
      const size_t early = round_up(bytes * kUnpackColumns / (kUnpackColumns + columns), kCacheLine);
      unpack_chunk<F>(panel, chunk, count, *buffers.unpacked, {ahead, early, 2 * count});
      const Prefetcher prefetcher(ahead + early, bytes - early, count * std::max<int64_t>(1, columns / kTileColumns));
      multiply_chunk<typename F::Arithmetic>(job, chunk, count, *buffers.unpacked, buffers.sums, 0, prefetcher);
      ahead += bytes;
    }
    for (int64_t c = 0; c < columns; ++c) {
      float* out = job.columns[c].out + row;
      copy_panel(buffers.sums + c * kPanel, rows, out);
      // The next panel's place. There are too many columns for the hardware to follow.
      prefetch(reinterpret_cast<uintptr_t>(out) + kPanel * sizeof(float), kPanel * sizeof(float));
    }
  }
}

template <class F>
void multiply(const ProductJob& job, const Worker& worker) {
  int64_t row = job.first_row;
  if (job.columns.size() == 1) row = multiply_streams(job, kLanes, multiply_directly<F, 1>);
  if (job.columns.size() == 2) row = multiply_streams(job, kLanes, multiply_directly<F, 2>);
  if (row < job.end_row) multiply_panels<F>(job, row, worker);
}

template <class F>
constexpr Product kProduct{kChunkGroups * sizeof(InputGroup), pack<typename F::Arithmetic, F::kZero>, multiply<F>};

}  // namespace

const Product* find_quant_product(ggml_type type) {
  switch (type) {
    case GGML_TYPE_Q4_0:
      return &kProduct<Q4_0>;
    case GGML_TYPE_Q4_1:
      return &kProduct<Q4_1>;
    case GGML_TYPE_Q5_0:
      return &kProduct<Q5_0>;
    case GGML_TYPE_Q5_1:
      return &kProduct<Q5_1>;
    case GGML_TYPE_Q8_0:
      return &kProduct<Q8_0>;
    case GGML_TYPE_Q2_K:
      return &kProduct<Q2_K>;
    case GGML_TYPE_Q3_K:
      return &kProduct<Q3_K>;
    case GGML_TYPE_Q4_K:
      return &kProduct<Q4_K>;
    case GGML_TYPE_Q5_K:
      return &kProduct<Q5_K>;
    case GGML_TYPE_Q6_K:
      return &kProduct<Q6_K>;
    case GGML_TYPE_IQ2_XXS:
      return &kProduct<IQ2_XXS>;
    case GGML_TYPE_IQ2_XS:
      return &kProduct<IQ2_XS>;
    case GGML_TYPE_IQ2_S:
      return &kProduct<IQ2_S>;
    case GGML_TYPE_IQ3_XXS:
      return &kProduct<IQ3_XXS>;
    case GGML_TYPE_IQ3_S:
      return &kProduct<IQ3_S>;
    case GGML_TYPE_IQ4_NL:
      return &kProduct<IQ4_NL>;
    case GGML_TYPE_IQ4_XS:
      return &kProduct<IQ4_XS>;
    case GGML_TYPE_MXFP4:
      return &kProduct<MXFP4>;
    default:
      return nullptr;
  }
}

}  // namespace hearth::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hearth::kernels {

HWY_EXPORT(find_quant_product);

const Product* quant_product(ggml_type type) { return HWY_DYNAMIC_DISPATCH(find_quant_product)(type); }

}  // namespace hearth::kernels
#endif
