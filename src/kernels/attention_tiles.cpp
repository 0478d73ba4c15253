// Attention for one block of queries: each tile of the KV cache is converted once, and used by every row.
#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/attention.h"
#include "kernels/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention_tiles.cpp"
#include <hwy/foreach_target.h>

#include "kernels/pair_gemm-inl.h"
#include "kernels/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::kernels::HWY_NAMESPACE {
namespace {

// Enough that the work done once for each row and tile is small beside the two products.
constexpr int64_t kTileCells = 128;
static_assert(kSegmentCells % kTileCells == 0 && kTileCells % kPanel == 0);

// The largest code of a value. A tile's weights have length kCodeLength, so they sum to at most sqrt(kTileCells)
// times that, and this keeps the weighted sum below 2^31.
constexpr float kValueCodeLimit = 5780;
static_assert(1.001 * kCodeLength * kCodeLength * kTileCells * kValueCodeLimit * kValueCodeLimit < 0x1p62);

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

struct Tile {
  int64_t count = 0;
  int64_t cells[kTileCells];  // past `count`, the last one again

  int64_t padded_count() const { return round_up(count, kPanel); }
};

// Walks the visible cells of a block, from the start of a segment.
class CellCursor {
 public:
  CellCursor(const AttentionBlock& block, int64_t segment) : words_(block.visible) {
    int64_t skip = segment * kSegmentCells;
    left_ = std::min(kSegmentCells, block.cells - skip);
    if (left_ == 0) return;
    for (; std::popcount(words_[index_]) <= skip; ++index_) skip -= std::popcount(words_[index_]);
    for (word_ = words_[index_]; skip > 0; --skip) word_ &= word_ - 1;
  }

  // Empty at the end of the segment.
  Tile next() {
    Tile tile{std::min(kTileCells, left_)};
    left_ -= tile.count;
    for (int64_t i = 0; i < tile.count; ++i, word_ &= word_ - 1) {
      while (word_ == 0) word_ = words_[++index_];
      tile.cells[i] = index_ * 64 + std::countr_zero(word_);
    }
    if (tile.count > 0) std::fill(tile.cells + tile.count, tile.cells + kTileCells, tile.cells[tile.count - 1]);
    return tile;
  }

 private:
  std::span<const uint64_t> words_;
  int64_t index_ = 0;
  uint64_t word_ = 0;
  int64_t left_;
};

// The keys or the values of one KV head.
struct CacheRows {
  CacheRows(const ggml_tensor& cache, const AttentionBlock& block)
      : row_of_cell(block.node.src[5] ? row_at<int32_t>(*block.node.src[5], block.stream) : nullptr),
        first(row_at<uint8_t>(cache, 0, block.kv_head, row_of_cell ? 0 : block.stream)),
        stride(cache.nb[1]),
        bytes(ggml_row_size(cache.type, cache.ne[0])),
        size(cache.ne[0]),
        widen(widen_for(cache.type)) {}

  const uint8_t* row(int64_t cell) const { return first + (row_of_cell ? row_of_cell[cell] : cell) * stride; }
  void request(int64_t cell) const { prefetch(reinterpret_cast<uintptr_t>(row(cell)), bytes); }

  const int32_t* row_of_cell;  // or null, where a cell is the row of the same number
  const uint8_t* first;
  size_t stride, bytes;
  int64_t size;
  Widen widen;
};

// Requests the keys and values of a tile at an even pace, over `steps` steps of the work on the tile before it.
class Lookahead {
 public:
  Lookahead(const CacheRows& keys, const CacheRows& values, const Tile& tile, int64_t steps)
      : keys_(keys), values_(values), tile_(tile), steps_(steps) {}

  HWY_INLINE void step() {
    credit_ += 2 * kTileCells;
    if (credit_ < steps_ || next_ == 2 * tile_.count) return;
    credit_ -= steps_;
    (next_ % 2 == 0 ? keys_ : values_).request(tile_.cells[next_ / 2]);
    ++next_;
  }

 private:
  const CacheRows &keys_, &values_;
  const Tile& tile_;
  int64_t steps_, credit_ = 0, next_ = 0;
};

void scale_row(float* row, int64_t size, VF factor) {
  for (int64_t i = 0; i < size; i += kLanes) hn::Store(hn::Mul(hn::Load(df, row + i), factor), df, row + i);
}

// Compares bits, under which a NaN is the largest of all and so is not lost.
HWY_INLINE float largest_magnitude(const float* row, int64_t size) {
  VI largest = hn::Zero(di32);
  for (int64_t i = 0; i < size; i += kLanes)
    largest = hn::Max(largest, hn::BitCast(di32, hn::Abs(hn::Load(df, row + i))));
  return std::bit_cast<float>(hn::ReduceMax(di32, largest));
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
        floats_(arena.take<float>(std::max(keys_.size, 2 * values_.size))),
        key_rows_(arena.take<Pair>(kLanes * keys_.size / 2)),
        key_panel_(arena.take<Pair>(keys_.size / 2 * kPanel)),
        key_units_(arena.take<float>(kTileCells)),
        value_panels_(arena.take<Pair>(kTileCells / 2 * values_.size)),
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
    // One step for each key and each value converted, and those of the two products.
    const int64_t product_steps = kTileCells * (keys_.size + values_.size) / (2 * kPanel * kLanes);
    const int64_t steps = 2 * kTileCells + ceil_div(rows_, kPairGemmRows) * product_steps;
    Tile tile = cursor.next();
    for (int64_t i = 0; i < tile.count; ++i) {
      keys_.request(tile.cells[i]);
      values_.request(tile.cells[i]);
    }
    while (tile.count > 0) {
      const Tile following = cursor.next();
      Lookahead lookahead(keys_, values_, following, steps);
      load_mask(tile);
      score(tile, lookahead);
      load_values(tile, lookahead);
      softmax(tile, out);
      for (int64_t first = 0; first < values_.size; first += kPanel) {
        gemm_pairs<true>(weights_, 0, rows_, tile.padded_count() / 2, value_panel(first), out.values + first,
                         values_.size, lookahead);
      }
      tile = following;
    }
  }

 private:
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

  // scores_ = queries x the keys' codes, with a cell in each lane.
  void score(const Tile& tile, Lookahead& lookahead) const {
    const int64_t depth = keys_.size / 2;
    for (int64_t first = 0; first < tile.count; first += kPanel) {
      for (int64_t half = 0; half < kPanel; half += kLanes) {
        for (int64_t i = 0; i < kLanes; ++i) {
          const int64_t cell = tile.cells[first + half + i];
          lookahead.step();
          keys_.widen(keys_.row(cell), keys_.size, floats_, kPanel);
          key_units_[first + half + i] = round_row(floats_, keys_.size, key_rows_ + i * depth);
        }
        transpose(key_rows_, depth, depth, key_panel_ + half, kPanel);
      }
      gemm_pairs<false>(queries_, 0, rows_, depth, key_panel_, scores_ + first, kTileCells, lookahead);
    }
  }

  // The panel that holds dimensions [first, first + kPanel) of the tile's values, as [pair of cells][kPanel].
  Pair* value_panel(int64_t first) const { return value_panels_ + first * kTileCells / 2; }

  void load_values(const Tile& tile, Lookahead& lookahead) const {
    const int64_t size = values_.size;
    for (int64_t pair = 0; pair < tile.padded_count() / 2; ++pair) {
      VF factors[2];
      HWY_UNROLL(2)
      for (int side = 0; side < 2; ++side) {
        lookahead.step();
        const int64_t i = pair / kLanes * kPanel + side * kLanes + pair % kLanes;
        values_.widen(values_.row(tile.cells[i]), size, floats_ + side * size, kPanel);
        value_sizes_[i] = largest_magnitude(floats_ + side * size, size);
        factors[side] = hn::Set(df, code_factor(value_sizes_[i], kValueCodeLimit));
      }
      for (int64_t first = 0; first < size; first += kPanel) {
        HWY_UNROLL(2)
        for (int64_t i = 0; i < kPanel; i += kLanes) {
          const VF low = hn::Load(df, floats_ + first + i), high = hn::Load(df, floats_ + size + first + i);
          hn::Store(round_pairs(low, factors[0], high, factors[1]), du32, value_panel(first) + pair * kPanel + i);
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
  float* floats_;       // the one or two rows being rounded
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
