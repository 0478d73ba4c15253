#pragma once

// idle_kernels.cpp replaces src/kernels when linking. Computing 130,000 tokens would take an hour on a small machine,
// and the server's own work costs the same whatever the values.
namespace hearth::bench {

// While set, batches compute nothing. The engine's probe needs it unset.
inline bool skip_arithmetic = false;

}  // namespace hearth::bench
