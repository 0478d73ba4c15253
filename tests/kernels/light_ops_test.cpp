#include <gtest/gtest.h>

#include <cmath>

#include "kernels/compare.h"

namespace hearth::kernels {
namespace {

constexpr double kRoundingOnly = 3e-6;

// Rows of `size` floats, with gaps between them.
ggml_tensor* strided_rows(Graph& g, int64_t size, float range = 1) {
  ggml_tensor* all = g.random(GGML_TYPE_F32, {size + 3, 3, 2, 2}, -range, range);
  return ggml_view_4d(g, all, size, 3, 2, 2, all->nb[1], all->nb[2], all->nb[3], sizeof(float));
}

class Rowwise : public testing::TestWithParam<int64_t> {};

TEST_P(Rowwise, NormsMatchGgml) {
  for (const float range : {3.0f, 1e-4f, 0.0f}) {  // the last two show how epsilon is used
    for (const auto norm : {ggml_rms_norm, ggml_l2_norm}) {
      expect_matches_ggml([&](Graph& g) { return norm(g, strided_rows(g, GetParam(), range), 1e-3f); }, kRoundingOnly);
    }
  }
}

TEST_P(Rowwise, ActivationsMatchGgml) {
  for (const float range : {6.0f, 200.0f}) {
    for (const auto activation : {ggml_silu, ggml_sigmoid}) {
      expect_matches_ggml([&](Graph& g) { return activation(g, strided_rows(g, GetParam(), range)); }, kRoundingOnly);
    }
    expect_matches_ggml(
        [&](Graph& g) {
          ggml_tensor* x = strided_rows(g, GetParam(), range);
          return ggml_swiglu_split(g, x, strided_rows(g, GetParam()));
        },
        kRoundingOnly);
  }
}

TEST_P(Rowwise, SumsAndProductsBroadcastLikeGgml) {
  const int64_t size = GetParam();
  for (const Graph::Shape& shape : {Graph::Shape{size, 3, 2, 2}, {size}, {1, 3, 2, 2}, {size, 1, 2}, {1}}) {
    for (const auto op : {ggml_add, ggml_mul}) {
      expect_matches_ggml(
          [&](Graph& g) {
            ggml_tensor* x = strided_rows(g, size);
            return op(g, x, g.random(GGML_TYPE_F32, shape));
          },
          0);
    }
  }
}

TEST_P(Rowwise, RunsInPlace) {
  expect_matches_ggml(
      [&](Graph& g) {
        ggml_tensor* x =
            ggml_silu_inplace(g, ggml_rms_norm_inplace(g, ggml_cont(g, strided_rows(g, GetParam())), 1e-6f));
        return ggml_mul_inplace(g, x, g.random(GGML_TYPE_F32, {GetParam()}));
      },
      kRoundingOnly, 3);
}

INSTANTIATE_TEST_SUITE_P(Sizes, Rowwise, testing::Values(1, 37, 128));

TEST(LightOps, ActivationsKeepANaN) {
  for_each_target([] {
    EXPECT_TRUE(
        std::isnan(compute_hooked([](Graph& g) { return ggml_sigmoid(g, g.input(GGML_TYPE_F32, {1}, {NAN})); })[0]));
  });
}

TEST(LightOps, ConvolutionMatchesGgml) {
  for (const int64_t tokens : {1, 3, 16, 37}) {
    const auto history = [&](Graph& g) {
      ggml_tensor* past = g.random(GGML_TYPE_F32, {3, 80, 2});
      return ggml_concat(g, past, ggml_transpose(g, g.random(GGML_TYPE_F32, {80, tokens, 2})), 0);
    };
    expect_matches_ggml(history, 0);
    expect_matches_ggml(
        [&](Graph& g) {
          ggml_tensor* inputs = history(g);
          return ggml_ssm_conv(g, inputs, g.random(GGML_TYPE_F32, {4, 80}));
        },
        kRoundingOnly, 2);
  }
}

TEST(LightOps, StateCopiesMatchGgml) {
  expect_matches_ggml(
      [](Graph& g) {
        return ggml_get_rows(g, g.random(GGML_TYPE_F32, {4099, 3}), g.input(GGML_TYPE_I32, {2}, {2, 0}));
      },
      0);
  expect_matches_ggml([](Graph& g) { return ggml_pad(g, g.random(GGML_TYPE_F32, {4099, 2, 3}), 0, 3, 0, 0); }, 0);
  expect_matches_ggml(
      [](Graph& g) { return ggml_cpy(g, strided_rows(g, 3), g.input(GGML_TYPE_F32, {36}, Floats(36))); }, 0);
}

TEST(LightOps, LeavesOtherVariantsToGgml) {
  const auto floats = [](Graph& g, Graph::Shape shape) { return g.random(GGML_TYPE_F32, shape); };
  expect_left_to_ggml([&](Graph& g) { return ggml_gelu(g, floats(g, {32})); }, {});
  expect_left_to_ggml([&](Graph& g) { return ggml_swiglu(g, floats(g, {32})); }, {});
  expect_left_to_ggml([&](Graph& g) { return ggml_geglu_split(g, floats(g, {32}), floats(g, {32})); }, {});
  expect_left_to_ggml([&](Graph& g) { return ggml_add(g, floats(g, {32, 4}), floats(g, {32, 2})); }, {});
  expect_left_to_ggml([&](Graph& g) { return ggml_concat(g, floats(g, {1, 4}), floats(g, {1, 4}), 1); }, {});
  expect_left_to_ggml([&](Graph& g) { return ggml_pad(g, floats(g, {4099}), 1, 1, 0, 0); }, {});
  expect_left_to_ggml([&](Graph& g) { return ggml_ssm_conv(g, floats(g, {5, 16}), floats(g, {3, 16})); }, {});
}

}  // namespace
}  // namespace hearth::kernels
