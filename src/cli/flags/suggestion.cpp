#include "cli/flags/suggestion.h"

#include <algorithm>
#include <cstdint>
#include <vector>

namespace hearth::cli {
namespace {

std::string_view without_dashes(std::string_view word) {
  return word.substr(std::min(word.find_first_not_of('-'), word.size()));
}

// The letters to add, drop, change or swap.
size_t slips_between(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> slips(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& best = slips[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      best = std::min({slips[i - 1][j] + 1, slips[i][j - 1] + 1, slips[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      const bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      if (swapped) best = std::min(best, slips[i - 2][j - 2] + 1);
    }
  }
  return slips.back().back();
}

}  // namespace

std::optional<std::string> suggest(std::string_view typed, std::span<const std::string> known) {
  const std::string_view word = without_dashes(typed);
  std::optional<std::string> best;
  size_t fewest = SIZE_MAX;
  for (const std::string& candidate : known) {
    const size_t slips = slips_between(word, without_dashes(candidate));
    const bool close = slips <= std::clamp<size_t>(word.size() / 3, 1, 3) ||
                       (word.size() >= 3 && candidate.find(word) != std::string::npos);
    if (!close || slips >= fewest) continue;
    best = candidate;
    fewest = slips;
  }
  return best;
}

}  // namespace hearth::cli
