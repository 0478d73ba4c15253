// What the runner learns from its own clock: the size of a chunk, and the cost of a prefill. For the model's thread.
#pragma once

#include <cstddef>
#include <optional>

namespace hearth::scheduler {

// The size of a prefill's chunks, adapted so that each takes less than a given time.
class ChunkSize {
 public:
  ChunkSize(double longest_seconds, size_t least, size_t most, size_t first);

  size_t tokens() const { return tokens_; }
  void ran(size_t tokens, double seconds);

 private:
  double longest_seconds_;
  size_t least_;
  size_t most_;
  size_t tokens_;
};

// Learns what a prefill costs: a time for each token that grows in a line with its depth, since attention's does.
class CostModel {
 public:
  void ran(size_t position, size_t tokens, double seconds);
  // Nothing until some prefill has run.
  std::optional<double> seconds(size_t position, size_t tokens) const;

 private:
  // Weighted sums for a least-squares fit of seconds a token (y) to depth (x).
  double weight_ = 0;
  double x_ = 0;
  double y_ = 0;
  double xx_ = 0;
  double xy_ = 0;
};

}  // namespace hearth::scheduler
