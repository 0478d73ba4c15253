#include "kernels/in_place.h"

#include <gtest/gtest.h>

#include <functional>

#include "kernels/compare.h"

namespace hearth::kernels {
namespace {

constexpr int64_t kSize = 64, kHeads = 2, kState = kSize * kSize * kHeads, kRows = 4;

// The node, and the place of its newest state among those that it keeps.
template <class Tensor>
std::pair<ggml_tensor*, int64_t> advance(Graph& g, Tensor q, Tensor v, Tensor gate, Tensor beta, Tensor states,
                                         int kept) {
  if constexpr (requires { ggml_gated_delta_net(g, q, q, v, gate, beta, states, kept); }) {
    states = ggml_reshape_4d(g, states, kSize, kSize, kHeads, v->ne[3]);
    return {ggml_gated_delta_net(g, q, q, v, gate, beta, states, kept), 0};
  } else {
    states = ggml_reshape_3d(g, states, kState, 1, v->ne[3]);
    if (kept > 1) states = ggml_pad(g, states, 0, kept - 1, 0, 0);
    return {ggml_gated_delta_net(g, q, q, v, gate, beta, states), kept - 1};
  }
}

enum class Reader { none, of_old_states_early, of_old_states_late, of_new_states };

// A recurrent layer as libllama builds it. The result is the whole cache, the outputs, and whatever else was read.
struct Layer {
  Floats from = {1, 2};
  int64_t to = 1;
  Reader reader = Reader::none;
  int64_t tokens = 3;
  int kept = 1;
  ggml_tensor *ids = nullptr, *net = nullptr;

  ggml_tensor* operator()(Graph& g) {
    const int64_t seqs = std::ssize(from), outputs = kSize * kHeads * tokens * seqs;
    const auto flat = [&](ggml_tensor* t, int64_t count, int64_t first = 0) {
      return ggml_view_1d(g, t, count, first * sizeof(float));
    };
    const auto operand = [&](int64_t size, float low, float high) {
      return g.random(GGML_TYPE_F32, {size, kHeads, tokens, seqs}, low, high);
    };
    ggml_tensor* cache = g.random(GGML_TYPE_F32, {kState, kRows});
    ids = g.input(GGML_TYPE_I32, {seqs}, from);
    ggml_tensor* old_states = ggml_get_rows(g, cache, ids);
    ggml_tensor *q = operand(kSize, -0.15f, 0.15f), *v = operand(kSize, -1, 1);
    ggml_tensor *gate = operand(1, -0.3f, 0), *beta = operand(1, 0, 1);
    int64_t newest = 0;
    std::tie(net, newest) = advance(g, q, v, gate, beta, old_states, kept);
    ggml_tensor* new_states = flat(net, kState * seqs, outputs + newest * kState * seqs);

    ggml_tensor* read = reader == Reader::of_new_states ? new_states : old_states;
    ggml_tensor* extra = ggml_neg(g, reader == Reader::none ? flat(v, 1) : flat(read, kState));
    if (reader == Reader::of_old_states_early) g.add(extra);
    if (newest > 0) g.add(ggml_cpy(g, flat(net, kState * seqs, outputs), g.random(GGML_TYPE_F32, {kState * seqs})));
    g.add(ggml_cpy(g, new_states, flat(cache, kState * seqs, kState * to)));
    return ggml_concat(g, ggml_concat(g, flat(cache, kState * kRows), flat(net, outputs), 0), extra, 0);
  }

  bool ran_in_place() const { return states_in_place(TakenParams::of(*net).original) != nullptr; }
};

void expect_right(Layer layer, bool in_place) {
  const Floats expected = Graph(layer).compute(nullptr, 1);
  for (const int threads : {1, 3}) {
    Hook hook;
    Graph graph(std::ref(layer));
    EXPECT_LE(relative_error(graph.compute(&hook, threads), expected), 1e-5);
    EXPECT_EQ(layer.ran_in_place(), in_place);
  }
}

TEST(InPlace, AdvancesStatesThatGoBackToTheirRows) {
  expect_right({}, true);
  expect_right({.from = {3}, .to = 3}, true);
}

TEST(InPlace, AdvancesOneTokenThoughEarlierStatesAreKept) {
  expect_right({.tokens = 1, .kept = 2}, true);
  expect_right({.tokens = 2, .kept = 2}, false);
  expect_right({.to = 2, .tokens = 1, .kept = 2}, false);
}

TEST(InPlace, CopiesStatesThatMove) {
  expect_right({.from = {1, 2}, .to = 2}, false);
  expect_right({.from = {2, 1}, .to = 1}, false);
  expect_right({.from = {1, 1}, .to = 1}, false);
  expect_right({.from = {1, 3}, .to = 1}, false);
}

TEST(InPlace, CopiesStatesThatAnotherNodeReads) {
  for (const Reader reader : {Reader::of_old_states_early, Reader::of_old_states_late, Reader::of_new_states}) {
    expect_right({.reader = reader}, false);
    expect_right({.reader = reader, .tokens = 1, .kept = 2}, false);
  }
}

TEST(InPlace, DecidesAgainEachTimeThatAGraphIsReused) {
  Layer ours, theirs;
  Hook hook;
  Graph hooked(std::ref(ours)), plain(std::ref(theirs));
  for (const int32_t second : {2, 0, 2, 2}) {
    for (const Layer& layer : {ours, theirs}) static_cast<int32_t*>(layer.ids->data)[1] = second;
    EXPECT_LE(relative_error(hooked.compute(&hook, 2), plain.compute(nullptr, 1)), 1e-5);
    EXPECT_EQ(ours.ran_in_place(), second == 2);
  }
}

}  // namespace
}  // namespace hearth::kernels
