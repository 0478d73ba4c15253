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

inline size_t common_prefix(TokenSpan a, TokenSpan b) { return std::ranges::mismatch(a, b).in1 - a.begin(); }

inline void append(Tokens& to, TokenSpan more) { to.insert(to.end(), more.begin(), more.end()); }

}  // namespace hearth
