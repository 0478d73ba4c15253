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
#include "kernels/simd-inl.h"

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

// The keys or the values of one KV head in a tile.
struct TileRows {
  const uint8_t* operator[](int64_t i) const { return first + offsets[i]; }

  const uint8_t* first;
  const size_t* offsets;
  int64_t size;
};

// The keys or the values of a block's KV heads.
class CacheRows {
 public:
  using Offsets = std::array<size_t, kTileCells>;

  CacheRows(const ggml_tensor& cache, const AttentionBlock& block)
      : cache_(cache),
        row_of_cell_(block.node.src[5] ? row_at<int32_t>(*block.node.src[5], block.stream) : nullptr),
        first_(row_at<uint8_t>(cache, 0, block.first_kv_head, row_of_cell_ ? 0 : block.stream)),
        cell_bytes_(block.kv_heads * ggml_row_size(cache.type, cache.ne[0])) {}

  int64_t size() const { return cache_.ne[0]; }
  Offsets offsets(const Tile& tile) const {
    Offsets all;
    for (int64_t i = 0; i < kTileCells; ++i) all[i] = offset(tile.cells[i]);
    return all;
  }
  TileRows of_head(int64_t kv_head, const Offsets& offsets) const {
    return {first_ + kv_head * cache_.nb[2], offsets.data(), size()};
  }
  // The rows of all its heads.
  void request(int64_t cell) const {
    const auto address = reinterpret_cast<uintptr_t>(first_ + offset(cell));
    prefetch(address, cell_bytes_ + address % kCacheLine);
  }

 private:
  size_t offset(int64_t cell) const { return (row_of_cell_ ? row_of_cell_[cell] : cell) * cache_.nb[1]; }

  const ggml_tensor& cache_;
  const int32_t* row_of_cell_;  // or null, where a cell is the row of the same number
  const uint8_t* first_;
  size_t cell_bytes_;
};

// Requests the keys and values of a tile at an even pace, over the work on the tile before it.
class Lookahead {
 public:
  Lookahead(const CacheRows& keys, const CacheRows& values, const Tile& tile, int64_t work)
      : keys_(keys), values_(values), tile_(tile), work_per_request_(work / (2 * kTileCells)) {}

  HWY_INLINE void step(int64_t work) {
    for (credit_ += work; credit_ >= work_per_request_ && next_ < 2 * tile_.count; ++next_) {
      credit_ -= work_per_request_;
      (next_ % 2 == 0 ? keys_ : values_).request(tile_.cells[next_ / 2]);
    }
  }

 private:
  const CacheRows &keys_, &values_;
  const Tile& tile_;
  int64_t work_per_request_, credit_ = 0, next_ = 0;
};

}  // namespace hearth::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
