// Seeded random numbers for synthetic weights. For one thread at a time.
#pragma once

#include <cmath>
#include <cstdint>

namespace hearth::models {

// SplitMix64. The standard distributions differ between libraries, and are too slow for gigabytes.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) { state_ = next(); }

  uint64_t next() {
    uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
  }

  // Close to a standard normal: the sum of four uniform draws.
  float normal() {
    const uint64_t bits = next();
    const int64_t sum = (bits & 0xFFFF) + (bits >> 16 & 0xFFFF) + (bits >> 32 & 0xFFFF) + (bits >> 48);
    return static_cast<float>(sum - 2 * 0xFFFF) * (std::sqrt(3.0F) / 0x10000);
  }

 private:
  uint64_t state_;
};

}  // namespace hearth::models
