// Attention for one block of queries: each tile of the KV cache is converted once, and used by every row.
#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/attention.h"
#include "kernels/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention_tiles.cpp"
#include <hwy/foreach_target.h>

#include "kernels/kv_tile-inl.h"
#include "kernels/pair_gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::kernels::HWY_NAMESPACE {
namespace {

// The largest code of a value. A tile's weights have length kCodeLength, so they sum to at most sqrt(kTileCells)
// times that, and this keeps the weighted sum below 2^31.
constexpr float kValueCodeLimit = 5780;
static_assert(1.001 * kCodeLength * kCodeLength * kTileCells * kValueCodeLimit * kValueCodeLimit < 0x1p62);

// One row more than a panel has. A value is spread over all the panels, which would otherwise share their cache sets.
constexpr int64_t kValuePanelStride = (kTileCells / 2 + 1) * kPanel;

bool reads(ggml_type type) { return widen_for(type) != nullptr; }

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

// Compares bits, under which a NaN is the largest of all and so is not lost.
template <class T>
HWY_INLINE T largest_magnitude(const T* row, int64_t size) {
  using Bits = hwy::MakeSigned<T>;
  const hn::Repartition<Bits, DF> d;
  auto largest = hn::Zero(d);
  HWY_UNROLL(4)
  for (int64_t i = 0; i < size; i += hn::Lanes(d)) {
    const auto bits = hn::LoadU(d, reinterpret_cast<const Bits*>(row + i));
    largest = hn::Max(largest, hn::And(bits, hn::Set(d, hwy::LimitsMax<Bits>())));
  }
  return hwy::BitCastScalar<T>(hn::ReduceMax(d, largest));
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
        rows_(block.rows()),
        keys_(*block.node.src[1], block),
        values_(*block.node.src[2], block),
        queries_{arena.take<Pair>(rows_ * keys_.size / 2), keys_.size / 2, arena.take<float>(rows_)},
        weights_{arena.take<Pair>(rows_ * kTileCells / 2), kTileCells / 2, arena.take<float>(rows_)},
        floats_(arena.take<float>(kLanes * std::max(keys_.size, values_.size))),
        key_rows_(arena.take<Pair>(kLanes * keys_.size / 2)),
        key_panel_(arena.take<Pair>(keys_.size / 2 * kPanel)),
        key_units_(arena.take<float>(kTileCells)),
        value_panels_(arena.take<Pair>(values_.size / kPanel * kValuePanelStride)),
        value_sizes_(arena.take<float>(kTileCells)),
        mask_(arena.take<float>(block.tokens * kTileCells)),
        scores_(arena.take<float>(rows_ * kTileCells)) {}

  void load_queries() const {
    const int64_t heads = block_.heads();
    for (int64_t row = 0; row < rows_; ++row) {
      std::copy_n(row_at<float>(*block_.node.src[0], block_.first_token + row / heads,
                                block_.kv_head * heads + row % heads, block_.stream),
                  keys_.size, floats_);
      queries_.units[row] = block_.scale * round_row(floats_, keys_.size, queries_.pairs + row * queries_.stride);
    }
  }

  void attend(int64_t segment, const Partials& out) const {
    std::fill_n(out.peak, rows_, -INFINITY);
    std::fill_n(out.total, rows_, 0.0f);
    std::fill_n(out.values, rows_ * values_.size, 0.0f);
    CellCursor cursor(block_, segment);
    // Two steps for each key and each value converted, and those of the two products.
    const int64_t product_steps = kTileCells * (keys_.size + values_.size) / (2 * kPanel * kLanes);
    const int64_t steps = 4 * kTileCells + ceil_div(rows_, kPairGemmRows) * product_steps;
    Tile tile = cursor.next();
    for (int64_t i = 0; i < tile.count; ++i) {
      keys_.request(tile.cells[i]);
      values_.request(tile.cells[i]);
    }
    while (tile.count > 0) {
      const Tile following = cursor.next();
      Lookahead lookahead(keys_, values_, following, steps);
      load_mask(tile);
      has_halves(1) ? score<hwy::float16_t>(tile, lookahead) : score<float>(tile, lookahead);
      has_halves(2) ? load_values<hwy::float16_t>(tile, lookahead) : load_values<float>(tile, lookahead);
      softmax(tile, out);
      for (int64_t first = 0; first < values_.size; first += kPanel) {
        gemm_pairs<true>(weights_, 0, rows_, tile.padded_count() / 2, value_panel(first), out.values + first,
                         values_.size, lookahead);
      }
      tile = following;
    }
  }

 private:
  bool has_halves(int operand) const { return block_.node.src[operand]->type == GGML_TYPE_F16; }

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
      widen_floats<hwy::float16_t>(reinterpret_cast<const uint8_t*>(is_one_run ? row + tile.cells[0] : gathered),
                                   kTileCells, mask_ + token * kTileCells, kPanel);
    }
  }

  // Rounds the keys of kLanes cells into key_rows_. They share one root and one division, which are slow.
  template <class T>
  HWY_INLINE void round_keys(const int64_t* cells, float* units, Lookahead& lookahead) const {
    const int64_t size = keys_.size;
    const T* rows[kLanes];
    HWY_ALIGN float each[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) {
      lookahead.step();
      rows[i] = keys_.read<T>(cells[i], floats_ + i * size);
      each[i] = sum_of_squares(rows[i], size);
    }
    const VF lengths = hn::Sqrt(hn::Load(df, each));
    hn::Store(hn::Mul(lengths, hn::Set(df, 1 / kCodeLength)), df, units);
    hn::Store(code_factor(lengths, kCodeLength), df, each);
    for (int64_t i = 0; i < kLanes; ++i) {
      lookahead.step();
      round_scaled(rows[i], size, hn::Set(df, each[i]), key_rows_ + i * size / 2);
    }
  }

  // scores_ = queries x the keys' codes, with a cell in each lane.
  template <class T>
  void score(const Tile& tile, Lookahead& lookahead) const {
    const int64_t depth = keys_.size / 2;
    for (int64_t first = 0; first < tile.count; first += kPanel) {
      for (int64_t half = 0; half < kPanel; half += kLanes) {
        round_keys<T>(tile.cells + first + half, key_units_ + first + half, lookahead);
        transpose(key_rows_, depth, depth, key_panel_ + half, kPanel);
      }
      gemm_pairs<false>(queries_, 0, rows_, depth, key_panel_, scores_ + first, kTileCells, lookahead);
    }
  }

  // The panel that holds dimensions [first, first + kPanel) of the tile's values, as [pair of cells][kPanel].
  Pair* value_panel(int64_t first) const { return value_panels_ + first / kPanel * kValuePanelStride; }

  // Takes kLanes values at a time, which are half as many pairs.
  template <class T>
  void load_values(const Tile& tile, Lookahead& lookahead) const {
    const int64_t size = values_.size;
    for (int64_t pair = 0; pair < tile.padded_count() / 2; pair += kLanes / 2) {
      const auto place = [pair](int64_t i) { return pair / kLanes * kPanel + pair % kLanes + i / 2 + i % 2 * kLanes; };
      const T* rows[kLanes];
      T largest[kLanes];
      for (int64_t i = 0; i < kLanes; ++i) {
        lookahead.step();
        rows[i] = values_.read<T>(tile.cells[place(i)], floats_ + i * size);
        largest[i] = largest_magnitude(rows[i], size);
      }
      HWY_ALIGN float each[kLanes];
      hn::Store(load_floats(largest), df, each);
      for (int64_t i = 0; i < kLanes; ++i) value_sizes_[place(i)] = each[i];
      hn::Store(code_factor(load_floats(largest), kValueCodeLimit), df, each);
      for (int64_t i = 0; i < kLanes; i += 2) {
        lookahead.step();
        lookahead.step();
        const VF low = hn::Set(df, each[i]), high = hn::Set(df, each[i + 1]);
        const T *left = rows[i], *right = rows[i + 1];
        Pair* out = value_panels_ + (pair + i / 2) * kPanel;
        for (int64_t first = 0; first < size; first += kPanel, out += kValuePanelStride) {
          HWY_UNROLL(2)
          for (int64_t at = 0; at < kPanel; at += kLanes) {
            hn::Store(round_pairs(load_floats(left + first + at), low, load_floats(right + first + at), high), du32,
                      out + at);
          }
        }
      }
    }
  }

  // weights_ = exp(score - peak) * the size of the cell's value, with the sums so far brought to the same peak.
  // A masked cell may hold a NaN, so its score and its weight are replaced rather than added to or multiplied.
  void softmax(const Tile& tile, const Partials& out) const {
    const VF never = hn::Set(df, -INFINITY);
    const int64_t heads = block_.heads(), count = tile.padded_count();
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
  int64_t rows_;
  CacheRows keys_, values_;
  PairRows queries_;    // [row][key size]; the units include the softmax's scale
  PairRows weights_;    // [row][kTileCells]
  float* floats_;       // [kLanes][size]: the rows being rounded
  Pair* key_rows_;      // [kLanes cells][key size]
  Pair* key_panel_;     // [key size][kPanel cells]
  float* key_units_;    // [kTileCells]
  Pair* value_panels_;  // see value_panel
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
  const int64_t heads = block.heads();
  const ggml_tensor* sinks = block.node.src[4];
  for (int64_t row = 0; row < block.rows(); ++row) {
    float* values = sums.values + row * sums.value_size;
    const int64_t head = block.kv_head * heads + row % heads;
    const float sunk = sinks != nullptr ? std::exp(row_at<float>(*sinks, 0)[head] - sums.peak[row]) : 0;
    scale_row(values, sums.value_size, hn::Set(df, sums.total[row] == 0 ? 0 : 1 / (sums.total[row] + sunk)));
    std::copy_n(values, sums.value_size,
                row_at<float>(block.node, head, block.first_token + row / heads, block.stream));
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
