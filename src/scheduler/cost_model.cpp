#include "scheduler/cost_model.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace hearth::scheduler {
namespace {

// Measurements fade over this many tokens, as the machine's load changes.
constexpr double kMemoryTokens = 65536;
// Depths that lie closer together than this show mostly noise, so the slope that they give leans on the usual one.
constexpr double kTellingSpread = 1024;
// The depth at which a token usually costs twice what the first does.
constexpr double kUsualDoubling = 12288;

// Halving a chunk is not worth it if that leaves more than this of its time.
constexpr double kFlatRatio = 0.8;
// And if it leaves less than this, the smaller chunks compute faster.
constexpr double kSteepRatio = 0.45;
// A chunk doubles when it takes less than this share of its time.
constexpr double kGrowthShare = 0.42;
constexpr size_t kChunksBetweenTrials = 16;

double middle(size_t position, size_t tokens) { return position + tokens / 2.0; }

}  // namespace

ChunkSize::ChunkSize(double longest_seconds, size_t least, size_t most, size_t first)
    : longest_seconds_(longest_seconds), steps_{{most}} {
  while (steps_.back().tokens / 2 >= least) steps_.push_back({steps_.back().tokens / 2});
  while (chosen_ + 1 < steps_.size() && steps_[chosen_].tokens > first) ++chosen_;
}

void ChunkSize::compare(const Run& larger, const Run& smaller) {
  Size& size = steps_[larger.size];
  const double ratio = std::min(smaller.seconds / larger.seconds, 1.0);
  size.halved = (size.halved.value_or(ratio) + ratio) / 2;
  ++size.comparisons;
}

bool ChunkSize::is_flat(size_t size) const { return steps_[size].halved.value_or(0) > kFlatRatio; }

// One comparison may have caught a stall.
bool ChunkSize::is_too_large(size_t size) const {
  return steps_[size].comparisons > 1 && steps_[size].halved.value_or(1) < kSteepRatio;
}

void ChunkSize::ran(size_t tokens, double seconds) {
  const bool can_shrink = chosen_ + 1 < steps_.size();
  if (tokens != this->tokens()) {
    // The end of a prompt, or a chunk up to a snapshot.
    last_.reset();
    if (seconds > longest_seconds_ && can_shrink && !is_flat(chosen_) && !trial_) ++chosen_;
    return;
  }
  const Run run{trial_.value_or(chosen_), seconds};
  if (last_ && last_->size + 1 == run.size) compare(*last_, run);
  if (last_ && run.size + 1 == last_->size) compare(run, *last_);
  last_ = run;
  if (std::exchange(trial_, std::nullopt)) return;

  const bool may_grow = chosen_ > 0 && !is_too_large(chosen_ - 1);
  if (can_shrink && ((seconds > longest_seconds_ && !is_flat(chosen_)) || is_too_large(chosen_))) {
    ++chosen_;
  } else if (may_grow && (seconds < kGrowthShare * longest_seconds_ || is_flat(chosen_ - 1))) {
    --chosen_;
  } else if (chosen_ > 0 && is_flat(chosen_) && steps_[chosen_ - 1].comparisons == 0) {
    trial_ = chosen_ - 1;
  } else if (++settled_ % kChunksBetweenTrials == 0) {
    const bool larger = chosen_ > 0 && (!may_grow || is_flat(chosen_)) && settled_ / kChunksBetweenTrials % 2 == 0;
    if (larger || can_shrink) trial_ = larger ? chosen_ - 1 : chosen_ + 1;
  }
}

void CostModel::ran(size_t position, size_t tokens, double seconds) {
  const double kept = std::exp(-(tokens / kMemoryTokens));
  const double depth = middle(position, tokens);
  weight_ = kept * weight_ + tokens;
  x_ = kept * x_ + tokens * depth;
  y_ = kept * y_ + seconds;
  xx_ = kept * xx_ + tokens * depth * depth;
  xy_ = kept * xy_ + seconds * depth;
}

std::optional<double> CostModel::seconds(size_t position, size_t tokens) const {
  if (weight_ == 0) return std::nullopt;
  const double x = x_ / weight_;
  const double y = y_ / weight_;
  const double doubt = kTellingSpread * kTellingSpread;
  const double fitted = (xy_ / weight_ - x * y + doubt * y / (x + kUsualDoubling)) / (xx_ / weight_ - x * x + doubt);
  // No token is free, and a deeper one is never cheaper.
  const double slope = std::clamp(fitted, 0.0, y / (x + kTellingSpread));
  return tokens * (y + slope * (middle(position, tokens) - x));
}

}  // namespace hearth::scheduler
