// MUL_MAT and MUL_MAT_ID: pack the activations, gather the columns that meet the same matrix, and share out the rows.
#include <algorithm>
#include <cstring>

#include "base/check.h"
#include "kernels/kernel.h"
#include "kernels/product.h"

namespace hearth::kernels {
namespace {

// Enough to make unpacking the weights negligible, few enough that their activations stay near L2.
constexpr int64_t kMaxGroupColumns = 264;

// More jobs even out the threads, but each starts on weights that nothing has prefetched. A job should therefore
// take about as long as reading this much from memory, which is as long as multiplying it by kColumnsPerRead columns.
constexpr int64_t kJobBytes = 2 << 20;
constexpr int64_t kColumnsPerRead = 8;
constexpr int64_t kMinJobsPerThread = 2;
constexpr int64_t kMaxJobsPerThread = 32;

const Product* product_for(ggml_type type) {
  return ggml_is_quantized(type) ? quant_product(type) : float_product(type);
}

// Columns that are multiplied by the same matrix.
struct Group {
  const uint8_t* weights;
  std::span<const Column> columns;
};

struct Plan {
  Plan(Arena& arena, const ggml_tensor& node)
      : product(*product_for(node.src[0]->type)), chunk_stride(ggml_nrows(node.src[1]) * product.chunk_bytes) {
    const int64_t outputs = ggml_nrows(&node);
    packed = arena.take<std::byte>(ceil_div(node.src[0]->ne[0], kChunk) * chunk_stride);
    columns = arena.take<Column>(outputs);
    groups = arena.take<Group>(outputs);
    group_count = arena.take<int64_t>(1);
    expert_ends = arena.take<int64_t>(node.src[0]->ne[2]);
  }

  std::byte* input(int64_t row) const { return packed + row * product.chunk_bytes; }

  void add_groups(const uint8_t* weights, int64_t begin, int64_t end) const {
    for (; begin < end; begin += kMaxGroupColumns) {
      groups[(*group_count)++] = {weights, {columns + begin, columns + std::min(end, begin + kMaxGroupColumns)}};
    }
  }

  const Product& product;
  size_t chunk_stride;
  std::byte* packed;  // [chunk][input row], so that a pass over the columns reads memory in order
  Column* columns;
  Group* groups;
  int64_t* group_count;
  int64_t* expert_ends;
};

// weights [depth, rows, b2, b3] x input [depth, tokens, n2, n3] -> [rows, tokens, n2, n3]
void group_by_plane(const ggml_tensor& node, const Plan& plan) {
  const ggml_tensor& weights = *node.src[0];
  int64_t column = 0;
  for (int64_t i3 = 0; i3 < node.ne[3]; ++i3) {
    for (int64_t i2 = 0; i2 < node.ne[2]; ++i2) {
      for (int64_t i1 = 0; i1 < node.ne[1]; ++i1, ++column) {
        plan.columns[column] = {plan.input(column), row_at<float>(node, i1, i2, i3)};
      }
      plan.add_groups(row_at<uint8_t>(weights, 0, i2 * weights.ne[2] / node.ne[2], i3 * weights.ne[3] / node.ne[3]),
                      column - node.ne[1], column);
    }
  }
}

// weights [depth, rows, experts] x input [depth, slots or 1, tokens], ids [slots, tokens] -> [rows, slots, tokens]
void group_by_expert(const ggml_tensor& node, const Plan& plan) {
  const ggml_tensor& weights = *node.src[0];
  const ggml_tensor& ids = *node.src[2];
  const int64_t experts = weights.ne[2], inputs_per_token = node.src[1]->ne[1];
  const auto for_each_slot = [&](const auto& visit) {
    for (int64_t token = 0; token < ids.ne[1]; ++token) {
      for (int64_t slot = 0; slot < ids.ne[0]; ++slot) visit(token, slot, row_at<int32_t>(ids, token)[slot]);
    }
  };

  // A counting sort. `next` goes from each expert's count to its first column, and from there to its end.
  int64_t* next = plan.expert_ends;
  std::fill_n(next, experts, 0);
  for_each_slot([&](int64_t, int64_t, int32_t expert) {
    HEARTH_CHECK(expert >= -1 && expert < experts);
    if (expert >= 0) ++next[expert];
  });
  for (int64_t expert = 0, begin = 0; expert < experts; ++expert) {
    const int64_t end = begin + next[expert];
    plan.add_groups(row_at<uint8_t>(weights, 0, expert), begin, end);
    next[expert] = begin;
    begin = end;
  }
  for_each_slot([&](int64_t token, int64_t slot, int32_t expert) {
    auto* out = row_at<float>(node, slot, token);
    if (expert >= 0) {
      plan.columns[next[expert]++] = {plan.input(token * inputs_per_token + slot % inputs_per_token), out};
    } else {
      std::fill_n(out, node.ne[0], 0.0f);  // ggml's mark for an unused slot
    }
  });
}

template <auto make_groups>
void run(const ggml_tensor& node, const Params&, Worker& worker) {
  const ggml_tensor& weights = *node.src[0];
  const ggml_tensor& input = *node.src[1];
  const auto plan = worker.shared<Plan>(node);
  const int64_t depth = weights.ne[0], rows = weights.ne[1];

  if (worker.index() == 0) {
    *plan.group_count = 0;
    make_groups(node, plan);
  }
  for (const RowIndex& row : RowShare(input, worker)) {
    plan.product.pack(row.in<float>(input), depth, plan.input(row.flat), plan.chunk_stride);
  }
  worker.barrier();

  const int64_t groups = *plan.group_count;
  if (groups == 0) return;
  const int64_t reads = std::max(groups, ggml_nrows(&node) / kColumnsPerRead);
  const auto matrix_bytes = static_cast<int64_t>(rows * ggml_row_size(weights.type, depth));
  const int64_t jobs = std::clamp(reads * matrix_bytes / kJobBytes, kMinJobsPerThread * worker.count(),
                                  kMaxJobsPerThread * worker.count());
  const int64_t slice_rows = round_up(ceil_div(rows, ceil_div(jobs, groups)), kMaxPanelRows);
  const int64_t slices = ceil_div(rows, slice_rows);
  worker.for_each(groups * slices, [&](int64_t job) {
    const Group& group = plan.groups[job / slices];
    const int64_t first_row = job % slices * slice_rows;
    plan.product.multiply({.weights = group.weights,
                           .row_stride = weights.nb[1],
                           .first_row = first_row,
                           .end_row = std::min(rows, first_row + slice_rows),
                           .depth = depth,
                           .columns = group.columns,
                           .chunk_stride = plan.chunk_stride,
                           .in_one_stream = reads_one_stream_best()},
                          worker);
  });
}

bool accepts_operands(const ggml_tensor& node) {
  const ggml_tensor& weights = *node.src[0];
  return product_for(weights.type) && !ggml_is_empty(&weights) && has_dense_rows(weights) &&
         has_float_rows(*node.src[1]) && has_float_rows(node);
}

bool accepts_dense(const ggml_tensor& node) { return has_at_most_sources(node, 2) && accepts_operands(node); }

bool accepts_experts(const ggml_tensor& node) {
  const ggml_tensor& ids = *node.src[2];
  return has_at_most_sources(node, 3) && accepts_operands(node) && ids.type == GGML_TYPE_I32 && has_dense_rows(ids);
}

size_t shared_bytes(const ggml_tensor& node) { return layout_bytes<Plan>(node); }

}  // namespace

const Kernel kMulMat{accepts_dense, run<group_by_plane>, shared_bytes};
const Kernel kMulMatId{accepts_experts, run<group_by_expert>, shared_bytes};

}  // namespace hearth::kernels
