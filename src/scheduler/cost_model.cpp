#include "scheduler/cost_model.h"

#include <algorithm>
#include <cmath>

namespace hearth::scheduler {
namespace {

// Measurements fade over this many tokens, as the machine's load changes.
constexpr double kMemoryTokens = 65536;
// Depths that lie closer together than this show mostly noise, so the slope that they give is damped.
constexpr double kTellingSpread = 1024;

double middle(size_t position, size_t tokens) { return position + tokens / 2.0; }

}  // namespace

ChunkSize::ChunkSize(double longest_seconds, size_t least, size_t most, size_t first)
    : longest_seconds_(longest_seconds),
      least_(std::min(least, most)),
      most_(most),
      tokens_(std::clamp(first, least_, most)) {}

void ChunkSize::ran(size_t tokens, double seconds) {
  if (seconds > longest_seconds_) {
    tokens_ = std::max(tokens_ / 2, least_);
  } else if (tokens == tokens_ && seconds < longest_seconds_ / 3) {
    tokens_ = std::min(tokens_ * 2, most_);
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
  const double fitted = (xy_ / weight_ - x * y) / (xx_ / weight_ - x * x + kTellingSpread * kTellingSpread);
  // No token is free, and a deeper one is never cheaper.
  const double slope = std::clamp(fitted, 0.0, y / (x + kTellingSpread));
  return tokens * (y + slope * (middle(position, tokens) - x));
}

}  // namespace hearth::scheduler
