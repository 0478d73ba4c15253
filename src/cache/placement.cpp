#include "cache/placement.h"

#include <algorithm>

namespace hearth::cache {
namespace {

// Four tips cover the prompt and the reply of this request and of the one before, which a client may retry.
constexpr size_t kTipsKept = 4;
// Four at intervals, since a client that stops reading is seldom further behind, and one where the reply broke off.
constexpr size_t kRollingKept = 5;

}  // namespace

std::vector<Mark> plan(std::vector<Mark> marks, size_t start) {
  std::ranges::sort(marks, {}, &Mark::position);
  std::vector<Mark> planned;
  for (const Mark& mark : marks) {
    if (mark.position > (planned.empty() ? start : planned.back().position) + kSlack) {
      planned.push_back(mark);
    } else if (!planned.empty()) {
      planned.back().retention = std::max(planned.back().retention, mark.retention);
    }
  }
  return planned;
}

std::vector<size_t> replaced(std::span<const Retention> path) {
  std::vector<size_t> indexes;
  size_t rolling = 0;
  size_t settled = 0;
  for (size_t i = path.size(); i-- > 0;) {
    if (path[i] == Retention::rolling) {
      if (settled > 0 || ++rolling > kRollingKept) indexes.push_back(i);
    } else if (++settled > kTipsKept && path[i] == Retention::tip) {
      indexes.push_back(i);
    }
  }
  return indexes;
}

}  // namespace hearth::cache
