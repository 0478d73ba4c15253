#include "kernels/compare.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>

namespace hearth::kernels {

void for_each_target(const std::function<void()>& body) {
  hwy::SetSupportedTargetsForTest(0);
  const int64_t supported = hwy::SupportedTargets();
  int targets_run = 0;
  for (int64_t rest = supported; rest != 0; rest &= rest - 1) {
    const int64_t target = rest & -rest;
    hwy::SetSupportedTargetsForTest(target);
    if (target_name() != hwy::TargetName(target)) continue;  // not compiled
    SCOPED_TRACE(target_name());
    body();
    ++targets_run;
  }
  hwy::SetSupportedTargetsForTest(0);
  EXPECT_GT(targets_run, 0);
}

Floats compute_hooked(const Graph::Build& build, int threads, uint64_t nodes) {
  Hook hook;
  Floats result = Graph(build).compute(&hook, threads);
  EXPECT_EQ(hook.nodes_taken(), nodes);
  return result;
}

double relative_error(std::span<const float> actual, std::span<const float> expected) {
  if (actual.size() != expected.size()) return INFINITY;
  double largest = 0, squares = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    const double difference = std::abs(static_cast<double>(actual[i]) - expected[i]);
    if (std::isnan(difference)) return INFINITY;
    largest = std::max(largest, difference);
    squares += static_cast<double>(expected[i]) * expected[i];
  }
  return largest == 0 ? 0 : largest / std::sqrt(squares / static_cast<double>(actual.size()));
}

void expect_matches_ggml(const Graph::Build& build, double tolerance, uint64_t nodes) {
  // On recent Arm processors ggml sums products of F16 in half precision, which is too coarse for a reference.
  Graph reference(build);
  reference.widen_f16_weights();
  const Floats expected = reference.compute(nullptr, 1);
  for_each_target([&] {
    Hook hook;
    Graph graph(build);
    const Floats actual = graph.compute(&hook, 1);
    EXPECT_EQ(hook.nodes_taken(), nodes);
    EXPECT_EQ(hook.left_to_ggml(), std::vector<std::string>{});
    EXPECT_LE(relative_error(actual, expected), tolerance);
    for (const int threads : {2, 5}) EXPECT_TRUE(graph.compute(&hook, threads) == actual) << threads << " threads";
  });
}

void expect_left_to_ggml(const Graph::Build& build, const std::vector<std::string>& left) {
  Hook hook;
  EXPECT_TRUE(Graph(build).compute(&hook, 1) == Graph(build).compute(nullptr, 1));
  EXPECT_EQ(hook.nodes_taken(), 0u);
  EXPECT_EQ(hook.left_to_ggml(), left);
}

}  // namespace hearth::kernels
