// FLASH_ATTN_EXT: find the cells that each token sees, gather the tokens into blocks, and share those out.
//
// q [key size, tokens, heads, streams], k and v [size, cells, KV heads, streams], mask [cells, tokens, 1, streams]
// -> [value size, heads, tokens, streams]
//
// Without a mask, as in an image's encoder, every token sees every cell. A fifth operand gives each head a sink: the
// score of one more cell, whose value is zero.
//
// Versions of ggml after build 9222 may add a sixth operand, [cells, streams]. All streams then share one k and v, and
// it names the row that holds each of their cells.
#include "kernels/attention.h"

#include <algorithm>

#include "kernels/kernel.h"

namespace hearth::kernels {
namespace {

// Converting a KV tile costs as much as using it for some ten rows, and the queries and sums of this many fit L2.
constexpr int64_t kMaxBlockRows = 128;

// A batch of one block has too few jobs unless its context is split, which takes memory for every segment.
constexpr size_t kMaxSplitBytes = size_t{64} << 20;

// The rows of a cell's KV heads lie side by side, and memory gives a run of them far faster than one row in every
// 4 KiB. Two tiles of such runs still fit L2.
constexpr size_t kMaxRunBytes = 1024;
constexpr int64_t kJobsPerThread = 3;

int64_t cell_count(const ggml_tensor& node) { return node.src[5] ? node.src[5]->ne[0] : node.src[1]->ne[1]; }

// Tokens of one stream, each of which sees all that the one before it sees.
struct TokenRun {
  int64_t first, count;  // counted over all streams
};

struct Plan {
  Plan(Arena& arena, const ggml_tensor& node)
      : tokens(node.ne[2] * node.ne[3]),
        heads(node.ne[1]),
        kv_heads(node.src[1]->ne[2]),
        words(ceil_div(cell_count(node), 64)),
        segments(ceil_div(cell_count(node), kSegmentCells)),
        split(segments > 1 && tokens * heads <= kMaxBlockRows * kv_heads &&
              segments * ggml_nbytes(&node) <= kMaxSplitBytes),
        visible(arena.take<uint64_t>(tokens * words)),
        cells(arena.take<int64_t>(tokens)),
        runs(arena.take<TokenRun>(tokens)),
        run_count(arena.take<int64_t>(1)),
        partials(arena, split ? segments * tokens * heads : 0, node.ne[0]) {}

  bool sees_all_of_previous(int64_t token) const {
    const uint64_t* current = visible + token * words;
    return std::equal(current - words, current, current,
                      [](uint64_t before, uint64_t now) { return !(before & ~now); });
  }

  int64_t tokens, heads, kv_heads, words, segments;
  bool split;
  uint64_t* visible;  // [token][words]
  int64_t* cells;     // [token]
  TokenRun* runs;
  int64_t* run_count;
  Partials partials;  // [segment][the rows of each block]
};

// Sets a bit for each cell that the token sees, and returns their number.
int64_t find_visible(const ggml_tensor& node, int64_t token, uint64_t* visible) {
  const int64_t cells = cell_count(node);
  if (const ggml_tensor* mask = node.src[3]) {
    const auto* row = row_at<uint16_t>(*mask, token % node.ne[2], 0, token / node.ne[2] % mask->ne[3]);
    return attention_ops().scan_mask(row, cells, visible);
  }
  std::fill_n(visible, cells / 64, ~uint64_t{0});
  if (cells % 64 != 0) visible[cells / 64] = (uint64_t{1} << cells % 64) - 1;
  return cells;
}

void find_runs(const ggml_tensor& node, const Plan& plan, int threads) {
  int64_t longest = kMaxBlockRows * plan.kv_heads / plan.heads;
  if (!plan.split) longest = std::min(longest, ceil_div(plan.tokens * plan.kv_heads, 2 * threads));
  int64_t count = 0;
  for (int64_t token = 0; token < plan.tokens; ++token) {
    if (token % node.ne[2] != 0 && plan.runs[count - 1].count < longest && plan.sees_all_of_previous(token)) {
      ++plan.runs[count - 1].count;
    } else {
      plan.runs[count++] = {token, 1};
    }
  }
  *plan.run_count = count;
}

// How many KV heads a block takes.
int64_t count_neighbours(const ggml_tensor& node, const Plan& plan, int threads) {
  const auto is_one_run = [](const ggml_tensor& cache, int64_t heads) {
    return cache.nb[2] == ggml_row_size(cache.type, cache.ne[0]) && heads * cache.nb[2] <= kMaxRunBytes;
  };
  const int64_t jobs = *plan.run_count * plan.kv_heads * (plan.split ? plan.segments : 1);
  const int64_t head_rows = ceil_div(plan.tokens, *plan.run_count) * plan.heads / plan.kv_heads;
  int64_t count = std::min({plan.kv_heads, jobs / (kJobsPerThread * threads), kMaxBlockRows / head_rows});
  while (count > 1 &&
         !(plan.kv_heads % count == 0 && is_one_run(*node.src[1], count) && is_one_run(*node.src[2], count)))
    --count;
  return std::max<int64_t>(count, 1);
}

void run(const ggml_tensor& node, const Params& params, Worker& worker) {
  const AttentionOps& ops = attention_ops();
  const auto plan = worker.shared<Plan>(node);
  const int64_t stream_tokens = node.ne[2];

  const auto [begin, end] = worker.share(plan.tokens);
  for (int64_t token = begin; token < end; ++token) {
    plan.cells[token] = find_visible(node, token, plan.visible + token * plan.words);
  }
  worker.barrier();
  if (worker.index() == 0) find_runs(node, plan, worker.count());
  worker.barrier();

  const int64_t neighbours = count_neighbours(node, plan, worker.count());
  const int64_t blocks_per_run = plan.kv_heads / neighbours, blocks = *plan.run_count * blocks_per_run;
  const auto block_at = [&](int64_t index) {
    const TokenRun& run = plan.runs[(blocks - 1 - index) / blocks_per_run];  // the last tokens take longest
    const int64_t last = run.first + run.count - 1;
    return AttentionBlock{.node = node,
                          .scale = float_param(params.data(), 0),
                          .soft_cap = float_param(params.data(), 2),
                          .stream = run.first / stream_tokens,
                          .first_kv_head = index % blocks_per_run * neighbours,
                          .kv_heads = neighbours,
                          .first_token = run.first % stream_tokens,
                          .tokens = run.count,
                          .visible = {plan.visible + last * plan.words, static_cast<size_t>(plan.words)},
                          .cells = plan.cells[last]};
  };
  if (!plan.split) {
    worker.for_each(blocks, [&](int64_t index) { ops.attend(block_at(index), worker); });
    return;
  }

  const int64_t segment_rows = plan.tokens * plan.heads;
  const auto partials_of = [&](const AttentionBlock& block, int64_t segment) {
    const int64_t token = block.stream * stream_tokens + block.first_token;
    return plan.partials.from(segment * segment_rows + token * plan.heads + block.first_kv_head * block.head_rows());
  };
  worker.for_each(blocks * plan.segments, [&](int64_t job) {
    const AttentionBlock block = block_at(job % blocks);
    const int64_t segment = job / blocks;
    if (segment == 0 || segment < block.segments()) {
      ops.attend_segment(block, segment, partials_of(block, segment), worker);
    }
  });
  worker.barrier();
  worker.for_each(blocks, [&](int64_t index) {
    const AttentionBlock block = block_at(index);
    ops.combine_segments(block, partials_of(block, 0), segment_rows);
  });
}

bool accepts(const ggml_tensor& node) {
  const ggml_tensor &q = *node.src[0], &k = *node.src[1], &v = *node.src[2];
  const ggml_tensor *mask = node.src[3], *sinks = node.src[4], *rows = node.src[5];
  const bool has_alibi = float_param(node.op_params, 1) != 0;
  if (!has_at_most_sources(node, 6) || has_alibi || (sinks && !has_float_rows(*sinks))) return false;
  if (mask && (mask->type != GGML_TYPE_F16 || !has_dense_rows(*mask) || mask->ne[2] != 1)) return false;
  if (rows && (rows->type != GGML_TYPE_I32 || !has_dense_rows(*rows) || rows->ne[1] != q.ne[3])) return false;
  const auto is_known_cache = [&](const ggml_tensor& cache) {
    return attention_ops().reads(cache.type) && has_dense_rows(cache) && cache.ne[0] % 32 == 0 &&
           cache.ne[3] == (rows ? 1 : q.ne[3]);
  };
  return has_float_rows(q) && has_float_rows(node) && is_known_cache(k) && is_known_cache(v) && k.ne[1] == v.ne[1] &&
         k.ne[2] == v.ne[2];
}

}  // namespace

const Kernel kFlashAttention{accepts, run, [](const ggml_tensor& node) { return layout_bytes<Plan>(node); }};

}  // namespace hearth::kernels
