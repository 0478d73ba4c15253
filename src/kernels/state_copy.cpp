// The copies of recurrent state at which ggml is slow: it gives a whole row of GET_ROWS to one thread, pads float by
// float, and calls memcpy for each three floats of the convolution's state.
#include <algorithm>

#include "base/check.h"
#include "kernels/in_place.h"
#include "kernels/kernel.h"

namespace hearth::kernels {
namespace {

// A shorter row is not worth dividing among threads.
constexpr int64_t kLongRow = 4096;

constexpr int64_t kConvolutionState = 3;

// table [size, rows] and ids [n] -> [size, n]
bool accepts_get_rows(const ggml_tensor& node) {
  const ggml_tensor& ids = *node.src[1];
  return has_at_most_sources(node, 2) && has_float_rows(*node.src[0]) && has_float_rows(node) &&
         node.ne[0] >= kLongRow && ids.type == GGML_TYPE_I32 && has_dense_rows(ids) && ggml_is_vector(&ids);
}

void get_rows(const ggml_tensor& node, const Params& params, Worker& worker) {
  if (states_in_place(params)) return;
  const auto [begin, end] = worker.share(node.ne[0]);
  for (int64_t row = 0; row < node.ne[1]; ++row) {
    const int32_t id = row_at<int32_t>(*node.src[1], 0)[row];
    HEARTH_CHECK(id >= 0 && id < node.src[0]->ne[1]);
    std::copy_n(row_at<float>(*node.src[0], id) + begin, end - begin, row_at<float>(node, row) + begin);
  }
}

// rows [size, n, planes] -> [size, n + more, planes]. Build 9222 pads a state in this way when several are to be kept.
bool accepts_pad(const ggml_tensor& node) {
  const ggml_tensor& source = *node.src[0];
  // The parameters are the padding before and after each dimension, and whether it wraps round.
  const auto is_unset = [&](int index) { return node.op_params[index] == 0; };
  return has_at_most_sources(node, 1) && has_float_rows(source) && has_float_rows(node) && node.ne[0] >= kLongRow &&
         node.ne[3] == 1 && std::ranges::all_of(std::array{0, 1, 2, 4, 5, 6, 7, 8}, is_unset);
}

void pad(const ggml_tensor& node, const Params& params, Worker& worker) {
  if (states_in_place(params)) return;
  const ggml_tensor& source = *node.src[0];
  const auto [begin, end] = worker.share(node.ne[0]);
  for (int64_t plane = 0; plane < node.ne[2]; ++plane) {
    for (int64_t row = 0; row < node.ne[1]; ++row) {
      float* out = row_at<float>(node, row, plane) + begin;
      if (row < source.ne[1]) {
        std::copy_n(row_at<float>(source, row, plane) + begin, end - begin, out);
      } else {
        std::fill_n(out, end - begin, 0.0f);
      }
    }
  }
}

bool is_long_run(const ggml_tensor& tensor) {
  return ggml_is_contiguous(&tensor) && ggml_nelements(&tensor) >= kLongRow;
}

bool accepts_copy(const ggml_tensor& node) {
  const ggml_tensor& source = *node.src[0];
  return has_float_rows(source) && (source.ne[0] == kConvolutionState || is_long_run(source)) &&
         node.type == GGML_TYPE_F32 && ggml_is_contiguous(&node);
}

void copy(const ggml_tensor& node, const Params& params, Worker& worker) {
  if (states_in_place(params)) return;
  const ggml_tensor source = *node.src[0];  // a copy, so that its strides stay in registers
  auto* out = static_cast<float*>(node.data);
  if (is_long_run(source)) {
    const auto [begin, end] = worker.share(ggml_nelements(&source));
    std::copy_n(static_cast<const float*>(source.data) + begin, end - begin, out + begin);
    return;
  }
  for (const RowIndex& row : RowShare(source, worker)) {
    const auto* in = row.in<float>(source);
    for (int64_t i = 0; i < kConvolutionState; ++i) out[row.flat * kConvolutionState + i] = in[i];
  }
}

}  // namespace

const Kernel kGetRows{accepts_get_rows, get_rows};
const Kernel kPad{accepts_pad, pad};
const Kernel kCopy{accepts_copy, copy};

}  // namespace hearth::kernels
