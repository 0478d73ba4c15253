// Products with F32, F16 and BF16 weights, in single precision throughout.
#include <algorithm>
#include <cstring>

#include "kernels/product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/float_product.cpp"
#include <hwy/foreach_target.h>

#include "kernels/streams-inl.h"
#include "kernels/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::kernels::HWY_NAMESPACE {
namespace {

// Floats are four times the size of unpacked codes, so a panel takes half a chunk at a time to stay in L1.
constexpr int64_t kStep = kChunk / 2;

// Two sums a row; the rest of the registers hold operands.
constexpr int kGemmRows = kHas32Registers ? 8 : 6;

// c[row][kPanel] += a(row)[depth] x panel[depth][kPanel] for the rows in [row, end).
// Every sum runs over `depth` in order.
template <int R = kGemmRows, class RowOfA>
void gemm_panel(const RowOfA& a, int64_t row, int64_t end, int64_t depth, const float* HWY_RESTRICT panel,
                float* HWY_RESTRICT c) {
  for (; row + R <= end; row += R) {
    const float* inputs[R];
    VF sums[R][2];
    HWY_UNROLL(8)
    for (int r = 0; r < R; ++r) {
      inputs[r] = a(row + r);
      sums[r][0] = hn::Load(df, c + (row + r) * kPanel);
      sums[r][1] = hn::Load(df, c + (row + r) * kPanel + kLanes);
    }
    for (int64_t k = 0; k < depth; ++k) {
      const VF left = hn::Load(df, panel + k * kPanel), right = hn::Load(df, panel + k * kPanel + kLanes);
      HWY_UNROLL(8)
      for (int r = 0; r < R; ++r) {
        const VF x = hn::Set(df, inputs[r][k]);
        sums[r][0] = hn::MulAdd(x, left, sums[r][0]);
        sums[r][1] = hn::MulAdd(x, right, sums[r][1]);
      }
    }
    HWY_UNROLL(8)
    for (int r = 0; r < R; ++r) {
      hn::Store(sums[r][0], df, c + (row + r) * kPanel);
      hn::Store(sums[r][1], df, c + (row + r) * kPanel + kLanes);
    }
  }
  if constexpr (R > 1) {
    if (row < end) gemm_panel<(R > 4 ? 4 : R / 2)>(a, row, end, depth, panel, c);
  }
}

void pack(const float* in, int64_t depth, std::byte* out, size_t chunk_stride) {
  for (int64_t k = 0; k < depth; k += kChunk, out += chunk_stride) {
    std::memcpy(out, in + k, std::min(kChunk, depth - k) * sizeof(float));
  }
}

HWY_INLINE const float* input_at(const ProductJob& job, int64_t column, uint64_t k) {
  return reinterpret_cast<const float*>(job.columns[column].in + k / kChunk * job.chunk_stride) + k % kChunk;
}

struct Buffers {
  Buffers(Arena& arena, const ProductJob& job)
      : rows(arena.take<float>(kLanes * kStep)),
        panel(arena.take<float>(kStep * kPanel)),
        sums(arena.take<float>(job.columns.size() * kPanel)) {}

  float* rows;   // [kLanes][kStep]
  float* panel;  // [kStep][kPanel]
  float* sums;   // [column][kPanel]
};

// sums[c] += weights * element k of column c, for the two vectors of a panel's rows.
template <int C>
HWY_INLINE void add_products(VF left, VF right, const float* const (&inputs)[C], int k, VF (&sums)[C][2]) {
  HWY_UNROLL(2)
  for (int c = 0; c < C; ++c) {
    const VF x = hn::Set(df, inputs[c][k]);
    sums[c][0] = hn::MulAdd(x, left, sums[c][0]);
    sums[c][1] = hn::MulAdd(x, right, sums[c][1]);
  }
}

// The same for the weights in one word of each row. For F16, the sums come out with the rows of the two vectors taking
// turns, since that needs no shuffle.
template <class T, int C>
HWY_INLINE void add_word(VU left, VU right, const float* const (&inputs)[C], int word, VF (&sums)[C][2]) {
  const auto floats = [](VU bits) { return hn::BitCast(df, bits); };
  if constexpr (hwy::IsSame<T, float>()) {
    add_products(floats(left), floats(right), inputs, word, sums);
  } else if constexpr (hwy::IsSame<T, hwy::bfloat16_t>()) {
    const VU high = hn::Set(du32, 0xffff0000);
    add_products(floats(hn::ShiftLeft<16>(left)), floats(hn::ShiftLeft<16>(right)), inputs, 2 * word, sums);
    add_products(floats(hn::And(left, high)), floats(hn::And(right, high)), inputs, 2 * word + 1, sums);
  } else {
    const hn::Rebind<int16_t, DF> half;
    const auto widened = [](auto bits) { return as_floats<T>(hn::BitCast(hn::Rebind<T, DF>(), bits)); };
    const auto first = hn::OddEven(hn::BitCast(di16, hn::ShiftLeft<16>(right)), hn::BitCast(di16, left));
    const auto second = hn::OddEven(hn::BitCast(di16, right), hn::BitCast(di16, hn::ShiftRight<16>(left)));
    add_products(widened(hn::LowerHalf(half, first)), widened(hn::UpperHalf(half, first)), inputs, 2 * word, sums);
    add_products(widened(hn::LowerHalf(half, second)), widened(hn::UpperHalf(half, second)), inputs, 2 * word + 1,
                 sums);
  }
}

// Nothing writes the weights, so reading them cannot race. Checking these reads would take over half of TSan's time.
#if HWY_IS_TSAN
[[gnu::noinline, gnu::no_sanitize("thread")]]
#else
HWY_INLINE
#endif
std::array<std::array<VU, 8>, 2> load_line(const uint8_t* first, size_t stride) {
  return {load_eight_quads(first, stride), load_eight_quads(first + kCacheLine / 2, stride)};
}

// For kPanel rows, each a whole number of cache lines long. A pass takes a whole line of each: rows that are a multiple
// of 4 KiB apart share a cache set, so the line would be gone before a second pass.
template <class T, int C>
void multiply_directly(const ProductJob& job, LaneRows rows) {
  const auto [row, step] = rows;
  constexpr int64_t kLineValues = kCacheLine / sizeof(T);
  const uint8_t* first = job.weights + row * job.row_stride;
  const size_t stride = step * job.row_stride;
  Lead lead(job, rows, kPanel, kCacheLine);
  VF sums[C][2];
  HWY_UNROLL(2)
  for (int c = 0; c < C; ++c) sums[c][0] = sums[c][1] = hn::Zero(df);
  for (int64_t k = 0; k < job.depth; k += kLineValues, first += kCacheLine) {
    const float* inputs[C];
    HWY_UNROLL(2)
    for (int c = 0; c < C; ++c) inputs[c] = input_at(job, c, k);
    HWY_UNROLL(32)
    for (int64_t lane = 0; lane < kPanel; ++lane) prefetch(lead.address(lane), 1);
    lead.next_piece();
    const auto left = load_line(first, stride), right = load_line(first + kLanes * stride, stride);
    HWY_UNROLL(16)
    for (int word = 0; word < 16; ++word)
      add_word<T>(left[word / 8][word % 8], right[word / 8][word % 8], inputs, word, sums);
  }
  HWY_UNROLL(2)
  for (int c = 0; c < C; ++c) {
    VF left = sums[c][0], right = sums[c][1];
    if constexpr (hwy::IsSame<T, hwy::float16_t>()) {
      left = hn::ConcatEven(df, sums[c][1], sums[c][0]);
      right = hn::ConcatOdd(df, sums[c][1], sums[c][0]);
    }
    store_lanes(left, job.columns[c].out + row, step);
    store_lanes(right, job.columns[c].out + row + kLanes * step, step);
  }
}

template <class T>
void multiply_panels(const ProductJob& job, int64_t first_row, const Worker& worker) {
  const auto buffers = worker.local<Buffers>(job);
  const auto columns = static_cast<int64_t>(job.columns.size());
  for (int64_t row = first_row; row < job.end_row; row += kPanel) {
    const int64_t rows = std::min(kPanel, job.end_row - row);
    const uint8_t* weights = job.weights + row * job.row_stride;
    uintptr_t ahead = reinterpret_cast<uintptr_t>(weights) + kPanel * job.row_stride;
    std::fill_n(buffers.sums, columns * kPanel, 0.0f);
    for (int64_t k = 0; k < job.depth; k += kStep) {
      const int64_t depth = std::min(kStep, job.depth - k);
      for (int64_t first = 0; first < kPanel; first += kLanes) {
        for (int64_t r = 0; r < kLanes; ++r, ahead += depth * sizeof(T)) {
          prefetch(ahead, depth * sizeof(T));
          const int64_t source = std::min(first + r, rows - 1);  // lanes past the matrix repeat its last row
          widen<T>(weights + source * job.row_stride + k * sizeof(T), depth, buffers.rows + r * kStep);
        }
        transpose(buffers.rows, kStep, round_up(depth, 8), buffers.panel + first, kPanel);
      }
      const auto input = [&](int64_t c) { return input_at(job, c, k); };
      gemm_panel(input, 0, columns, depth, buffers.panel, buffers.sums);
    }
    for (int64_t c = 0; c < columns; ++c) copy_panel(buffers.sums + c * kPanel, rows, job.columns[c].out + row);
  }
}

template <class T>
void multiply(const ProductJob& job, const Worker& worker) {
  int64_t row = job.first_row;
  if (job.depth * sizeof(T) % kCacheLine == 0) {
    if (job.columns.size() == 1) row = multiply_streams(job, kPanel, multiply_directly<T, 1>);
    if (job.columns.size() == 2) row = multiply_streams(job, kPanel, multiply_directly<T, 2>);
  }
  if (row < job.end_row) multiply_panels<T>(job, row, worker);
}

template <class T>
constexpr Product kProduct{kChunk * sizeof(float), pack, multiply<T>};

}  // namespace

const Product* find_float_product(ggml_type type) {
  switch (type) {
    case GGML_TYPE_F32:
      return &kProduct<float>;
    case GGML_TYPE_F16:
      return &kProduct<hwy::float16_t>;
    case GGML_TYPE_BF16:
      return &kProduct<hwy::bfloat16_t>;
    default:
      return nullptr;
  }
}

}  // namespace hearth::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hearth::kernels {

HWY_EXPORT(find_float_product);

const Product* float_product(ggml_type type) { return HWY_DYNAMIC_DISPATCH(find_float_product)(type); }

}  // namespace hearth::kernels
#endif
