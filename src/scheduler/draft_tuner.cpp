#include "scheduler/draft_tuner.h"

#include <algorithm>
#include <cmath>

namespace hearth::scheduler {
namespace {

// Before any measurement.
constexpr double kGuessedTokenCost = 0.25;
constexpr double kLeastTokenCost = 0.001;
// The weight of the newest time in a running mean.
constexpr double kNewTimeWeight = 0.25;
constexpr double kDoubt = 0.998;
// A record of acceptance fades over about this many tokens.
constexpr double kRecordTokens = 200;

// Each step may lose this share of its time to drafts, and a long copy pays for only so many steps of later losses.
constexpr double kLossAllowed = 0.01;
constexpr double kMostGained = 24;
// Only a plain copy may be drafted while a reply is behind, and only until it is this many steps behind.
constexpr double kMostBehind = 3;

void blend(double& mean, double sample) {
  // A step that the system held up says little of the next.
  mean = mean == 0 ? sample : mean + kNewTimeWeight * (std::min(sample, 2 * mean) - mean);
}

}  // namespace

double DraftCosts::extra(size_t drafted) const {
  Point below;
  for (const Point& above : points_) {
    if (above.tokens == 0) continue;
    if (above.tokens > drafted) {
      return std::lerp(below.extra, above.extra, (drafted - below.tokens) / (above.tokens - below.tokens));
    }
    below = above;
  }
  // A hopeful guess, so that a longer draft gets its trial.
  return below.tokens == 0 ? kGuessedTokenCost * drafted : below.extra * std::sqrt(drafted / below.tokens);
}

void DraftCosts::measured(size_t drafted, double extra) {
  Point& point = points_[std::bit_width(std::min(drafted, kLongestDraft)) - 1];
  blend(point.tokens, drafted);
  blend(point.extra, std::max(extra, kLeastTokenCost * drafted));
}

void DraftCosts::doubt() {
  for (Point& point : points_) point.extra *= point.extra > kGuessedTokenCost * point.tokens ? kDoubt : 1;
}

size_t DraftTuner::class_of(size_t matched) { return matched < 16 ? 0 : matched < 32 ? 1 : 2; }

size_t DraftTuner::choose(const DraftCosts& costs, size_t matched, size_t most) const {
  const bool plain_copy = class_of(matched) + 1 == records_.size();
  if (plain_seconds_ == 0 || gained_ < (plain_copy ? -kMostBehind : 0)) return 0;
  size_t best = 0;
  double best_rate = 1;
  double all_right = 1;  // the chance of that, so far
  double tokens = 1;
  double repair = 0;  // after a wrong draft, the step's own token and the good ones join the next step
  for (size_t length = 1; length <= most; ++length) {
    const Record& record = records_[class_of(matched + length - 1)];
    const double wrong_here = all_right * record.wrong / (record.right + record.wrong);
    repair += wrong_here * costs.extra(length);
    all_right -= wrong_here;
    tokens += all_right;
    if (const double rate = tokens / (1 + costs.extra(length) + repair); rate > best_rate) {
      best = length;
      best_rate = rate;
    }
  }
  return best;
}

void DraftTuner::foretold(size_t matched, size_t right, bool then_wrong) {
  for (size_t i = 0; i < right + (then_wrong ? 1 : 0); ++i) {
    Record& record = records_[class_of(matched + i)];
    record.right *= 1 - 1 / kRecordTokens;
    record.wrong *= 1 - 1 / kRecordTokens;
    (i < right ? record.right : record.wrong) += 1;
  }
}

void DraftTuner::stepped(DraftCosts& costs, size_t extra, size_t accepted, double seconds) {
  gained_ += kLossAllowed;
  if (extra == 0) {
    blend(plain_seconds_, seconds);
    costs.doubt();
  } else if (plain_seconds_ > 0) {
    const double added = seconds / plain_seconds_ - 1;
    costs.measured(extra, added);
    gained_ += accepted - added;
  }
  gained_ = std::min(gained_, kMostGained);
}

}  // namespace hearth::scheduler
