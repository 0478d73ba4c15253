#include "cli/flags/suggestion.h"

#include <algorithm>
#include <cstdint>

#include "base/text.h"

namespace hearth::cli {
namespace {

std::string_view without_dashes(std::string_view word) {
  return word.substr(std::min(word.find_first_not_of('-'), word.size()));
}

}  // namespace

std::optional<std::string> suggest(std::string_view typed, std::span<const std::string> known) {
  const std::string_view word = without_dashes(typed);
  std::optional<std::string> best;
  size_t fewest = SIZE_MAX;
  for (const std::string& candidate : known) {
    const size_t slips = edit_distance(word, without_dashes(candidate));
    const bool close = slips <= std::clamp<size_t>(word.size() / 3, 1, 3) ||
                       (word.size() >= 3 && candidate.find(word) != std::string::npos);
    if (!close || slips >= fewest) continue;
    best = candidate;
    fewest = slips;
  }
  return best;
}

}  // namespace hearth::cli
