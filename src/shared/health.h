// Keeps requests away from a store that is failing, and the log to one warning about it. Safe from any thread.
#pragma once

#include <optional>

#include "shared/counts.h"
#include "shared/s3/bucket.h"

namespace hearth::shared {

class Health {
 public:
  // A store that is full still serves reads.
  enum class Side { read, write };

  explicit Health(std::string name) : counts_{std::move(name)} {}

  // False while that side rests after a failure. Each failure in a row doubles the rest.
  bool usable(Side side) const;
  void succeeded(Side side);
  void note(Side side, const S3Error& trouble);

  void count(uint64_t Counts::* what, uint64_t amount = 1);
  Counts counts() const;

 private:
  struct Rest {
    double seconds = 0;
    Stopwatch since;
  };

  mutable std::mutex mutex_;
  Counts counts_;
  Rest rests_[2];
  std::optional<Stopwatch> since_trouble_;
};

}  // namespace hearth::shared
