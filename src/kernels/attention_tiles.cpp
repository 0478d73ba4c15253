// Attention for one block of queries: each tile of the KV cache is converted once, and used by every row.
#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/attention.h"
#include "kernels/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention_tiles.cpp"
#include <hwy/foreach_target.h>

#include "kernels/kv_rounding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::kernels::HWY_NAMESPACE {
namespace {

bool reads(ggml_type type) { return cache_ops(type) != nullptr; }

int64_t scan_mask(const uint16_t* mask, int64_t cells, uint64_t* visible) {
  const hn::Repartition<uint16_t, DF> d16;
  int64_t count = 0;
  for (int64_t first = 0; first < cells; first += 64) {
    uint64_t word = 0;
    if (first + 64 <= cells) {
      for (size_t i = 0; i < 64; i += hn::Lanes(d16)) {
        word |= hn::BitsFromMask(d16, hn::Ne(hn::LoadU(d16, mask + first + i), hn::Set(d16, kMasked))) << i;
      }
    } else {
      for (int64_t i = 0; first + i < cells; ++i) word |= static_cast<uint64_t>(mask[first + i] != kMasked) << i;
    }
    visible[first / 64] = word;
    count += std::popcount(word);
  }
  return count;
}

void scale_row(float* row, int64_t size, VF factor) {
  for (int64_t i = 0; i < size; i += kLanes) hn::Store(hn::Mul(hn::Load(df, row + i), factor), df, row + i);
}

// exp(peak - new_peak), which is exactly 1 where they are equal, even at -infinity.
HWY_INLINE VF rescaling(float peak, float new_peak) {
  return peak == new_peak ? hn::Set(df, 1) : exp(hn::Set(df, peak - new_peak));
}

// cap * tanh(score / cap)
HWY_INLINE VF capped(VF score, float cap) {
  const VF one = hn::Set(df, 1), decay = exp(hn::Mul(hn::Abs(score), hn::Set(df, -2 / cap)));
  return hn::CopySign(hn::Mul(hn::Set(df, cap), hn::Div(hn::Sub(one, decay), hn::Add(one, decay))), score);
}

class BlockAttention {
 public:
  BlockAttention(Arena& arena, const AttentionBlock& block)
      : block_(block),
        rows_(block.head_rows()),
        keys_(*block.node.src[1], block),
        values_(*block.node.src[2], block),
        key_ops_(*cache_ops(block.node.src[1]->type)),
        value_ops_(*cache_ops(block.node.src[2]->type)),
        queries_{arena.take<Pair>(block.rows() * keys_.size() / 2), keys_.size() / 2, arena.take<float>(block.rows())},
        weights_{arena.take<Pair>(rows_ * kTileCells / 2), kTileCells / 2, arena.take<float>(rows_)},
        factors_(arena.take<float>(kTileCells)),
        key_rows_(arena.take<Pair>(kLanes * keys_.size() / 2)),
        key_panel_(arena.take<Pair>(keys_.size() / 2 * kPanel)),
        key_units_(arena.take<float>(kTileCells)),
        value_panels_(arena.take<Pair>(values_.size() / kPanel * kValuePanelStride)),
        value_sizes_(arena.take<float>(kTileCells)),
        mask_(arena.take<float>(block.tokens * kTileCells)),
        scores_(arena.take<float>(rows_ * kTileCells)) {}

  void load_queries() const {
    for (int64_t row = 0; row < block_.rows(); ++row) {
      const auto* query = row_at<float>(*block_.node.src[0], block_.token_of(row), block_.head_of(row), block_.stream);
      queries_.units[row] = block_.scale * round_row(query, keys_.size(), queries_.from(row).pairs);
    }
  }

  void attend(int64_t segment, const Partials& out) const {
    std::fill_n(out.peak, block_.rows(), -INFINITY);
    std::fill_n(out.total, block_.rows(), 0.0f);
    std::fill_n(out.values, block_.rows() * values_.size(), 0.0f);
    const int64_t elements = block_.kv_heads * kTileCells * (keys_.size() + values_.size());
    CellCursor cursor(block_, segment);
    Tile tile = cursor.next();
    for (int64_t i = 0; i < tile.count; ++i) {
      keys_.request(tile.cells[i]);
      values_.request(tile.cells[i]);
    }
    while (tile.count > 0) {
      const Tile following = cursor.next();
      Lookahead lookahead(keys_, values_, following, elements * (kMeasureWork + kRoundWork + rows_));
      load_mask(tile);
      const CacheRows::Offsets key_offsets = keys_.offsets(tile), value_offsets = values_.offsets(tile);
      for (int64_t head = 0; head < block_.kv_heads; ++head) {
        score(keys_.of_head(head, key_offsets), tile.padded_count(), queries_.from(head * rows_), lookahead);
        weigh(values_.of_head(head, value_offsets), tile.padded_count(), out.from(head * rows_), lookahead);
      }
      tile = following;
    }
  }

 private:
  bool is_direct() const { return rows_ <= kMostDirectRows; }

  void load_mask(const Tile& tile) const {
    if (block_.node.src[3] == nullptr) {
      for (int64_t i = 0; i < block_.tokens * kTileCells; ++i) mask_[i] = i % kTileCells < tile.count ? 0 : -INFINITY;
      return;
    }
    const ggml_tensor& mask = *block_.node.src[3];
    const bool is_one_run = tile.count == kTileCells && tile.cells[kTileCells - 1] - tile.cells[0] == kTileCells - 1;
    for (int64_t token = 0; token < block_.tokens; ++token) {
      const auto* row = row_at<uint16_t>(mask, block_.first_token + token, 0, block_.stream % mask.ne[3]);
      uint16_t gathered[kTileCells];
      if (!is_one_run) {
        for (int64_t i = 0; i < kTileCells; ++i) gathered[i] = i < tile.count ? row[tile.cells[i]] : kMasked;
      }
      widen<hwy::float16_t>(reinterpret_cast<const uint8_t*>(is_one_run ? row + tile.cells[0] : gathered), kTileCells,
                            mask_ + token * kTileCells);
    }
  }

  // scores_ = queries x the keys' codes, with a cell in each lane.
  void score(const TileRows& keys, int64_t count, const PairRows& queries, Lookahead& lookahead) const {
    const int64_t depth = keys.size / 2;
    key_ops_.measure_keys(keys, 0, key_units_, factors_, lookahead);
    for (int64_t first = 0; first < count; first += kLanes) {
      // One step ahead, so that nothing waits for its root and its division.
      if (first + kLanes < count) key_ops_.measure_keys(keys, first + kLanes, key_units_, factors_, lookahead);
      if (is_direct()) {
        key_ops_.score_directly[rows_ - 1](keys, first, factors_, queries, scores_, lookahead);
        continue;
      }
      key_ops_.store_keys(keys, first, factors_, key_rows_, lookahead);
      transpose(key_rows_, depth, depth, key_panel_ + first % kPanel, kPanel);
      if (first % kPanel == 0) continue;
      gemm_pairs<false>(queries, 0, rows_, depth, key_panel_, scores_ + first - kLanes, kTileCells, lookahead);
    }
  }

  // Adds the values to `out`, weighted by the softmax of scores_.
  void weigh(const TileRows& values, int64_t count, const Partials& out, Lookahead& lookahead) const {
    for (int64_t first = 0; first < count; first += kPanel) {
      value_ops_.measure_values(values, first, value_sizes_, factors_, lookahead);
      value_ops_.measure_values(values, first + kLanes, value_sizes_, factors_, lookahead);
      if (!is_direct()) value_ops_.store_values(values, first, factors_, value_panels_, lookahead);
    }
    softmax(count, out);
    if (is_direct())
      return value_ops_.weigh_directly[rows_ - 1](values, count, factors_, weights_, out.values, lookahead);
    for (int64_t first = 0; first < values.size; first += kPanel) {
      const Pair* panel = value_panels_ + first / kPanel * kValuePanelStride;
      gemm_pairs<true>(weights_, 0, rows_, count / 2, panel, out.values + first, values.size, lookahead);
    }
  }

  // weights_ = exp(score - peak) * the size of the cell's value, with the sums so far brought to the same peak.
  // A masked cell may hold a NaN, so its score and its weight are replaced rather than added to or multiplied.
  void softmax(int64_t count, const Partials& out) const {
    const VF never = hn::Set(df, -INFINITY);
    const int64_t heads = block_.heads();
    for (int64_t row = 0; row < rows_; ++row) {
      float* scores = scores_ + row * kTileCells;
      const float* mask = mask_ + row / heads * kTileCells;
      VF peaks = hn::Set(df, out.peak[row]);
      for (int64_t i = 0; i < count; i += kLanes) {
        const VF bias = hn::Load(df, mask + i);
        const VF product = hn::Load(df, scores + i), unit = hn::Load(df, key_units_ + i);
        const VF unmasked = block_.soft_cap == 0 ? hn::MulAdd(product, unit, bias)
                                                 : hn::Add(capped(hn::Mul(product, unit), block_.soft_cap), bias);
        const VF score = hn::IfThenElse(hn::Eq(bias, never), never, unmasked);
        hn::Store(score, df, scores + i);
        peaks = hn::Max(peaks, score);
      }
      raise_peak(out.from(row), hn::ReduceMax(df, peaks));
    }
    for (int64_t row = 0; row < rows_; ++row) {
      float* scores = scores_ + row * kTileCells;
      const VF peak = hn::Set(df, out.peak[row] == -INFINITY ? 0 : out.peak[row]);
      VF totals = hn::Zero(df);
      for (int64_t i = 0; i < count; i += kLanes) {
        const VF score = hn::Load(df, scores + i), weight = exp(hn::Sub(score, peak));
        totals = hn::Add(totals, weight);
        hn::Store(hn::IfThenZeroElse(hn::Eq(score, never), hn::Mul(weight, hn::Load(df, value_sizes_ + i))), df,
                  scores + i);
      }
      out.total[row] += hn::ReduceSum(df, totals);
    }
    for (int64_t row = 0; row < rows_; ++row) {
      const float unit = round_row(scores_ + row * kTileCells, count, weights_.pairs + row * weights_.stride);
      weights_.units[row] = unit * (1 / kValueCodeLimit);
    }
  }

  static void raise_peak(const Partials& row, float peak) {
    if (peak == *row.peak) return;
    const VF factor = rescaling(*row.peak, peak);
    scale_row(row.values, row.value_size, factor);
    *row.total *= hn::GetLane(factor);
    *row.peak = peak;
  }

  const AttentionBlock& block_;
  int64_t rows_;  // of one KV head
  CacheRows keys_, values_;
  const CacheOps &key_ops_, &value_ops_;
  PairRows queries_;    // [KV head][row][key size]; the units include the softmax's scale
  PairRows weights_;    // [row][kTileCells]
  float* factors_;      // [kTileCells]: what gives the codes of each key, and later of each value
  Pair* key_rows_;      // [kLanes cells][key size]
  Pair* key_panel_;     // [key size][kPanel cells]
  float* key_units_;    // [kTileCells]
  Pair* value_panels_;  // see store_values
  float* value_sizes_;  // [kTileCells]: the largest magnitude in each value
  float* mask_;         // [token][kTileCells]
  float* scores_;       // [row][kTileCells]
};

void merge(const Partials& into, const Partials& other, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row) {
    const float peak = std::max(into.peak[row], other.peak[row]);
    const VF keep = rescaling(into.peak[row], peak), add = rescaling(other.peak[row], peak);
    for (int64_t i = row * into.value_size; i < (row + 1) * into.value_size; i += kLanes) {
      const VF kept = hn::Mul(hn::Load(df, into.values + i), keep);
      hn::Store(hn::MulAdd(hn::Load(df, other.values + i), add, kept), df, into.values + i);
    }
    into.total[row] = into.total[row] * hn::GetLane(keep) + other.total[row] * hn::GetLane(add);
    into.peak[row] = peak;
  }
}

void write_result(const AttentionBlock& block, const Partials& sums) {
  const ggml_tensor* sinks = block.node.src[4];
  for (int64_t row = 0; row < block.rows(); ++row) {
    float* values = sums.values + row * sums.value_size;
    const int64_t head = block.head_of(row);
    const float sunk = sinks != nullptr ? std::exp(row_at<float>(*sinks, 0)[head] - sums.peak[row]) : 0;
    scale_row(values, sums.value_size, hn::Set(df, sums.total[row] == 0 ? 0 : 1 / (sums.total[row] + sunk)));
    std::copy_n(values, sums.value_size, row_at<float>(block.node, head, block.token_of(row), block.stream));
  }
}

struct WholeContext {
  WholeContext(Arena& arena, const AttentionBlock& block)
      : attention(arena, block),
        sums(arena, block.rows(), block.node.ne[0]),
        latest(arena, block.rows(), block.node.ne[0]) {}

  BlockAttention attention;
  Partials sums, latest;
};

void attend(const AttentionBlock& block, const Worker& worker) {
  const auto [attention, sums, latest] = worker.local<WholeContext>(block);
  attention.load_queries();
  attention.attend(0, sums);
  for (int64_t segment = 1; segment < block.segments(); ++segment) {
    attention.attend(segment, latest);
    merge(sums, latest, block.rows());
  }
  write_result(block, sums);
}

void attend_segment(const AttentionBlock& block, int64_t segment, const Partials& out, const Worker& worker) {
  const auto attention = worker.local<BlockAttention>(block);
  attention.load_queries();
  attention.attend(segment, out);
}

void combine_segments(const AttentionBlock& block, const Partials& first, int64_t stride) {
  for (int64_t segment = 1; segment < block.segments(); ++segment) {
    merge(first, first.from(segment * stride), block.rows());
  }
  write_result(block, first);
}

constexpr AttentionOps kOps{reads, scan_mask, attend, attend_segment, combine_segments};

}  // namespace

const AttentionOps* find_attention_ops() { return &kOps; }

}  // namespace hearth::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hearth::kernels {

HWY_EXPORT(find_attention_ops);

const AttentionOps& attention_ops() { return *HWY_DYNAMIC_DISPATCH(find_attention_ops)(); }

}  // namespace hearth::kernels
#endif
