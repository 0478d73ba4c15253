#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "kernels/compare.h"

namespace hearth::kernels {
namespace {

struct DeltaNet {
  int64_t size = 32, key_heads = 2, heads = 2, tokens = 3, seqs = 1, gate_size = 1, kept = 1;
  int64_t first_token = 0, token_count = tokens;  // the part of the batch that is run
  Floats state;                                   // random if empty

  ggml_tensor* part(Graph& g, ggml_tensor* all, int64_t first_head, int64_t head_count) const {
    return ggml_view_4d(g, all, all->ne[0], head_count, token_count, seqs, all->nb[1], all->nb[2], all->nb[3],
                        first_head * all->nb[1] + first_token * all->nb[2]);
  }

  // As in libllama, q, k and v are views of one tensor.
  ggml_tensor* operator()(Graph& g) const {
    ggml_tensor* mixed = g.random(GGML_TYPE_F32, {size, 2 * key_heads + heads, tokens, seqs}, -0.15f, 0.15f);
    ggml_tensor* gate = g.random(GGML_TYPE_F32, {gate_size, heads, tokens, seqs}, -0.3f, 0);
    ggml_tensor* beta = g.random(GGML_TYPE_F32, {1, heads, tokens, seqs}, 0, 1);
    return gated_delta_net(g, part(g, mixed, 0, key_heads), part(g, mixed, key_heads, key_heads),
                           part(g, mixed, 2 * key_heads, heads), part(g, gate, 0, heads), part(g, beta, 0, heads),
                           state.empty() ? g.uniform(size * size * heads * seqs, -1, 1) : state, kept);
  }
};

TEST(DeltaNet, MatchesGgml) {
  expect_matches_ggml(DeltaNet{.size = 128, .tokens = 1}, 1e-5);
  expect_matches_ggml(DeltaNet{.size = 128, .key_heads = 1, .heads = 3, .tokens = 37}, 1e-5);
  expect_matches_ggml(DeltaNet{.size = 32, .key_heads = 2, .heads = 6, .tokens = 5, .seqs = 3}, 1e-5);
  expect_matches_ggml(DeltaNet{.size = 96, .key_heads = 1, .heads = 1, .tokens = 2}, 1e-5);
}

TEST(DeltaNet, KeepsTheStatesAfterTheLastTokens) {
  expect_matches_ggml(DeltaNet{.tokens = 3, .kept = 3}, 1e-5);
  expect_matches_ggml(DeltaNet{.size = 64, .heads = 4, .tokens = 7, .seqs = 3, .kept = 4}, 1e-5);
}

TEST(DeltaNet, WritesTheSameStatesAsGgmlWhenThereAreFewerTokens) {
  // What is not written keeps its poison, a NaN.
  const auto with_gaps_marked = [](Floats values) {
    std::ranges::replace_if(values, [](float value) { return std::isnan(value); }, 1.0f);
    return values;
  };
  const DeltaNet net{.tokens = 2, .seqs = 2, .kept = 5};
  const Floats expected = with_gaps_marked(Graph(net).compute(nullptr, 1));
  for_each_target([&] { EXPECT_LE(relative_error(with_gaps_marked(compute_hooked(net)), expected), 1e-5); });
}

TEST(DeltaNet, AKeptStateHasTheBitsOfABatchThatEndsThere) {
  const DeltaNet whole{.tokens = 5, .kept = 3};
  for_each_target([&] {
    const Floats kept = compute_hooked(whole);
    for (const int64_t count : {3, 4, 5}) {
      const Floats ended = compute_hooked(DeltaNet{.tokens = whole.tokens, .token_count = count});
      EXPECT_FALSE(std::ranges::search(kept, std::span(ended).subspan(count * whole.size * whole.heads)).empty());
    }
  });
}

TEST(DeltaNet, GivesTheSameBitsHoweverTheBatchIsSplit) {
  const DeltaNet whole{.size = 64, .tokens = 9};
  for_each_target([&] {
    DeltaNet step = whole;
    Floats outputs;
    for (const int64_t count : {4, 1, 4}) {
      step.token_count = count;
      const Floats result = compute_hooked(step);
      const auto state = result.begin() + count * whole.size * whole.heads;
      outputs.insert(outputs.end(), result.begin(), state);
      step.state.assign(state, result.end());
      step.first_token += count;
    }
    outputs.insert(outputs.end(), step.state.begin(), step.state.end());
    EXPECT_TRUE(outputs == compute_hooked(whole));
  });
}

TEST(DeltaNet, LeavesOtherVariantsToGgml) {
  expect_left_to_ggml(DeltaNet{.gate_size = 32}, {"GATED_DELTA_NET f32"});
  expect_left_to_ggml(DeltaNet{.size = 16}, {"GATED_DELTA_NET f32"});
}

}  // namespace
}  // namespace hearth::kernels
