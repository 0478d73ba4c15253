// Token ids and runs of them. Plain values, for any thread.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace hearth {

using Token = int32_t;
using Tokens = std::vector<Token>;
using TokenSpan = std::span<const Token>;

// An image takes cells of the context as text does. Each is stood for by a negative token, which holds these two flags
// and some bits of the image's hash. The values are stored.
inline constexpr Token kCellBegins = 1 << 30;    // the first cell of an image, or of one of its tiles
inline constexpr Token kCellAdvances = 1 << 29;  // what follows has a position that is one higher for it

inline bool is_cell(Token token) { return token < 0; }

// State cannot be cut inside an image. This is the last place up to `index` where it can.
inline size_t cut_before(TokenSpan tokens, size_t index) {
  while (index > 0 && index < tokens.size() && is_cell(tokens[index]) && (tokens[index] & kCellBegins) == 0) --index;
  return index;
}

// The cells of the image that `tokens` begin with. Zero if they begin with text.
inline size_t image_length(TokenSpan tokens) {
  if (tokens.empty() || !is_cell(tokens[0])) return 0;
  const auto ends = [](Token token) { return !is_cell(token) || (token & kCellBegins) != 0; };
  return std::find_if(tokens.begin() + 1, tokens.end(), ends) - tokens.begin();
}

// It never ends inside an image.
inline size_t common_prefix(TokenSpan a, TokenSpan b) {
  const size_t common = std::ranges::mismatch(a, b).in1 - a.begin();
  return std::min(cut_before(a, common), cut_before(b, common));
}

inline void append(Tokens& to, TokenSpan more) { to.insert(to.end(), more.begin(), more.end()); }

}  // namespace hearth
