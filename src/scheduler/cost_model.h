// What the runner learns from its own clock: the size of a chunk, and the cost of a prefill. For the model's thread.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

namespace hearth::scheduler {

// The size of a prefill's chunks: the one that computes fastest among those that take less than a given time. Where a
// chunk of half the size would take nearly as long, as on a GPU, the time gives way.
class ChunkSize {
 public:
  // The sizes are `most`, its half, and so on down to `least`.
  ChunkSize(double longest_seconds, size_t least, size_t most, size_t first);

  size_t tokens() const { return steps_[trial_.value_or(chosen_)].tokens; }
  void ran(size_t tokens, double seconds);

 private:
  struct Size {
    size_t tokens;
    // The time of the next smaller size, over that of this one. Only neighbouring chunks are compared, since a deeper
    // one takes longer.
    std::optional<double> halved;
    size_t comparisons = 0;
  };
  struct Run {
    size_t size;
    double seconds;
  };

  void compare(const Run& larger, const Run& smaller);
  bool is_flat(size_t size) const;
  bool is_too_large(size_t size) const;

  double longest_seconds_;
  std::vector<Size> steps_;  // largest first
  size_t chosen_ = 0;
  std::optional<size_t> trial_;  // a neighbour that gets the next chunk
  std::optional<Run> last_;
  size_t settled_ = 0;  // chunks that have left the choice as it was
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
