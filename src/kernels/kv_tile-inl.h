// Finds the rows of the KV cache that make up a tile, and asks for them ahead of their use.
// For ggml's compute threads.
#if defined(HEARTH_KERNELS_KV_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEARTH_KERNELS_KV_TILE_INL_H
#undef HEARTH_KERNELS_KV_TILE_INL_H
#else
#define HEARTH_KERNELS_KV_TILE_INL_H
#endif

#include <bit>

#include "kernels/attention.h"
#include "kernels/kernel.h"
#include "kernels/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::kernels::HWY_NAMESPACE {

// Enough that the work done once for each row and tile is small beside the two products.
inline constexpr int64_t kTileCells = 128;
static_assert(kSegmentCells % kTileCells == 0 && kTileCells % kPanel == 0);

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
  // A row of F16 is read where it lies. Any other is read as floats, through `staging`.
  template <class T>
  HWY_INLINE const T* read(int64_t cell, float* staging) const {
    if constexpr (hwy::IsSame<T, float>()) {
      widen(row(cell), size, staging, kPanel);
      return staging;
    } else {
      return reinterpret_cast<const T*>(row(cell));
    }
  }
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

}  // namespace hearth::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
