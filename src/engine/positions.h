// Where a sequence's tokens stand in libllama. For one thread at a time.
#pragma once

#include "base/state.h"
#include "base/tokens.h"

namespace hearth::engine {

// Under M-RoPE all of an image's cells share a position, and the text after it goes on less far ahead than there are
// cells. Outside the engine, a position is always a token's index.
class Positions {
 public:
  void clear() { images_.clear(); }
  // Takes note of the images in `tokens`, the first of which has the index `first`.
  void append(size_t first, TokenSpan tokens) {
    for (size_t at = 0;
         (at = std::find_if(tokens.begin() + at, tokens.end(), is_cell) - tokens.begin()) < tokens.size();) {
      const TokenSpan cells = tokens.subspan(at, image_length(tokens.subspan(at)));
      const size_t start = (*this)[first + at];
      at += cells.size();
      images_.emplace_back(first + at,
                           start + std::ranges::count_if(cells, [](Token cell) { return cell & kCellAdvances; }));
    }
  }

  // For an index that is not inside an image.
  size_t operator[](size_t index) const {
    const auto after = std::ranges::upper_bound(images_, index, {}, &std::pair<size_t, size_t>::first);
    return after == images_.begin() ? index : std::prev(after)->second + index - std::prev(after)->first;
  }
  Range operator[](Range range) const { return {(*this)[range.begin], (*this)[range.end]}; }

 private:
  std::vector<std::pair<size_t, size_t>> images_;  // the index and the position just after each
};

}  // namespace hearth::engine
