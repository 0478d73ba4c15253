#include "kernels/hook.h"

#include <gtest/gtest.h>

#include <thread>

#include "kernels/compare.h"

namespace hearth::kernels {
namespace {

// A chain of products of different sizes, which share the hook's scratch memory and its counters.
ggml_tensor* chain(Graph& g) {
  ggml_tensor* x = g.random(GGML_TYPE_F32, {32, 3});
  for (const int64_t rows : {320, 7, 640, 64}) x = ggml_mul_mat(g, g.random(GGML_TYPE_F32, {x->ne[0], rows}), x);
  return x;
}

TEST(Hook, RunsAChainOfNodes) { expect_matches_ggml(chain, 1e-5, 4); }

TEST(Hook, CountsTheNodesOfAReusedGraphAgain) {
  Hook hook;
  Graph graph(chain);
  const Floats first = graph.compute(&hook, 2);
  EXPECT_EQ(graph.compute(&hook, 2), first);
  EXPECT_EQ(hook.nodes_taken(), 8u);
}

TEST(Hook, ServesOneGraphAfterAnother) {
  Hook hook;
  for (const int64_t tokens : {1, 300, 2}) {
    const auto build = [&](Graph& g) {
      ggml_tensor* weights = g.random(GGML_TYPE_Q8_0, {64, 100});
      return ggml_mul_mat(g, weights, g.random(GGML_TYPE_F32, {64, tokens}));
    };
    EXPECT_TRUE(Graph(build).compute(&hook, 3) == compute_hooked(build));
  }
}

TEST(Hook, SurvivesMoreThreadsThanCores) {
  const int threads = std::min<int>(8 * std::max(1u, std::thread::hardware_concurrency()), GGML_MAX_N_THREADS);
  EXPECT_EQ(compute_hooked(chain, threads, 4), compute_hooked(chain, 1, 4));
}

TEST(Hook, ReportsEachKindOfHeavyNodeThatItLeavesOnce) {
  expect_left_to_ggml(
      [](Graph& g) {
        ggml_tensor* x = g.random(GGML_TYPE_F32, {256, 2});
        for (int i = 0; i < 2; ++i) x = ggml_mul_mat(g, g.random(GGML_TYPE_TQ2_0, {256, 256}), x);
        return ggml_mul_mat(g, g.random(GGML_TYPE_F16, {256, 2}), ggml_cast(g, ggml_sin(g, x), GGML_TYPE_F16));
      },
      {"MUL_MAT f16", "MUL_MAT tq2_0"});
}

TEST(Hook, LeavesNodesOutsideHostMemory) {
  Hook hook;
  Graph graph(chain);  // never allocated, so its results have no buffer
  EXPECT_FALSE(Hook::on_node(graph.result(), true, &hook));
  EXPECT_EQ(graph.result()->op, GGML_OP_MUL_MAT);
  EXPECT_EQ(hook.nodes_taken(), 0u);
}

TEST(Hook, LeavesOtherCustomNodes) {
  const auto fill = [](ggml_tensor* node, int, int, void*) { *static_cast<float*>(node->data) = 7; };
  expect_left_to_ggml(
      [&](Graph& g) { return ggml_custom_4d(g, GGML_TYPE_F32, 1, 1, 1, 1, nullptr, 0, fill, 1, nullptr); }, {});
}

}  // namespace
}  // namespace hearth::kernels
