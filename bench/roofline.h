#pragma once

#include <cstddef>
#include <vector>

namespace hearth::bench {

// Measures the ceilings of this machine, each as the best of several tries.
class Roofline {
 public:
  explicit Roofline(int threads) : threads_(threads), memory_(size_t{1} << 29, 1) {}

  double flops() const;      // single-precision multiply-adds a second, counted as two
  double bandwidth() const;  // bytes a second read from memory

 private:
  int threads_;
  std::vector<char> memory_;
};

}  // namespace hearth::bench
