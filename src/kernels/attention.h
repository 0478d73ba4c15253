// What the attention kernel shares with its vectorised tiles. For ggml's compute threads.
#pragma once

#include <ggml.h>

#include <cstdint>
#include <span>

#include "kernels/worker.h"

namespace hearth::kernels {

// Tiles and segments count the cells that a token sees, not positions in the cache. So a token's result is the same
// in any batch, wherever its cells lie (if in the same order), and whether or not threads share its context.
inline constexpr int64_t kSegmentCells = 1024;  // the unit of that sharing

inline constexpr uint16_t kMasked = 0xfc00;  // -infinity as an f16

// Softmax-weighted sums over some of the cells, for a run of query rows.
struct Partials {
  Partials(Arena& arena, int64_t rows, int64_t value_size)
      : value_size(value_size),
        peak(arena.take<float>(rows)),
        total(arena.take<float>(rows)),
        values(arena.take<float>(rows * value_size)) {}

  Partials from(int64_t row) const {
    Partials rest = *this;
    rest.peak += row;
    rest.total += row;
    rest.values += row * value_size;
    return rest;
  }

  int64_t value_size;
  float* peak;    // [row]: the largest score
  float* total;   // [row]: the sum of exp(score - peak)
  float* values;  // [row][value_size]: the sum of exp(score - peak) * value
};

// Consecutive tokens, with all the query heads of some neighbouring KV heads. Its rows are
// [KV head][token][head].
struct AttentionBlock {
  const ggml_tensor& node;
  float scale;
  float soft_cap;  // scores are squeezed to within this of zero; 0 for no cap
  int64_t stream;
  int64_t first_kv_head, kv_heads;
  int64_t first_token, tokens;
  std::span<const uint64_t> visible;  // a bit for each cell that any of the tokens sees
  int64_t cells;                      // the number of those bits

  // These two are for each KV head.
  int64_t heads() const { return node.src[0]->ne[2] / node.src[1]->ne[2]; }
  int64_t head_rows() const { return tokens * heads(); }
  int64_t rows() const { return kv_heads * head_rows(); }
  int64_t head_of(int64_t row) const { return (first_kv_head + row / head_rows()) * heads() + row % heads(); }
  int64_t token_of(int64_t row) const { return first_token + row % head_rows() / heads(); }
  int64_t segments() const { return ceil_div(cells, kSegmentCells); }
};

// The vector code of attention.
struct AttentionOps {
  bool (*reads)(ggml_type kv_type);
  // Sets a bit for each cell that a row of the mask leaves visible, and returns their number.
  int64_t (*scan_mask)(const uint16_t* mask, int64_t cells, uint64_t* visible);
  // Writes the block's rows of the result.
  void (*attend)(const AttentionBlock& block, const Worker& worker);
  // The same in two steps: each segment alone, then all of them, `stride` rows apart, combined in place.
  void (*attend_segment)(const AttentionBlock& block, int64_t segment, const Partials& out, const Worker& worker);
  void (*combine_segments)(const AttentionBlock& block, const Partials& first, int64_t stride);
};

// For the current Highway target.
const AttentionOps& attention_ops();

}  // namespace hearth::kernels
