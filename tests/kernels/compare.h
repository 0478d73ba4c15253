#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "kernels/graph.h"

namespace hearth::kernels {

// Runs `body` once on each Highway target that the kernels have and this machine supports.
void for_each_target(const std::function<void()>& body);

// The result through a Hook, which must take exactly `nodes` nodes.
Floats compute_hooked(const Graph::Build& build, int threads = 2, uint64_t nodes = 1);

// The largest difference, as a share of the root mean square of `expected`. Infinite for a NaN.
double relative_error(std::span<const float> actual, std::span<const float> expected);

// On every target, the hook takes `nodes` nodes, agrees with ggml, and gives the same bits for any thread count.
void expect_matches_ggml(const Graph::Build& build, double tolerance, uint64_t nodes = 1);

// The hook takes nothing, and reports just `left`.
void expect_left_to_ggml(const Graph::Build& build, const std::vector<std::string>& left);

}  // namespace hearth::kernels
