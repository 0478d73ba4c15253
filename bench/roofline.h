#pragma once

namespace hearth::bench {

// The ceilings of this machine with `threads` threads, each the best of several tries.
double peak_flops(int threads);      // single-precision multiply-adds, counted as two
double peak_bandwidth(int threads);  // bytes a second read from memory

}  // namespace hearth::bench
