// `hearth bench`, on the engine alone. For the main thread.
#pragma once

#include "engine/context.h"

namespace hearth::cli {

struct BenchOptions {
  std::string model;  // or a synthetic shape
  engine::ModelOptions weights;
  engine::ContextOptions context;
  size_t depth = 0;
  size_t prefill = 512;
  size_t follow_up = 32;
  size_t decode = 64;
  size_t sequences = 1;  // above 1, decoding is timed again with this many in each batch
  size_t repeats = 3;
  bool json = false;
  std::string version;  // of Hearth and its libraries, for the JSON
};

// Times the engine on random tokens, and prints the median of each kind of work.
Result<> bench(BenchOptions options);

}  // namespace hearth::cli
