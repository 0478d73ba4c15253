#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "kernels/compare.h"
#include "kernels/product.h"

namespace hearth::kernels {
namespace {

// Activations that neither ggml nor Hearth changes by rounding them, so that the comparison can be tight: whole
// numbers that reach 127 in every 32, times a power of two for each 256. The sum of 32 is small enough for the f16 in
// which ggml keeps it for Q4_1 and Q5_1.
ggml_tensor* exact_input(Graph& g, Graph::Shape shape) {
  std::ranges::replace(shape, 0, 1);
  Floats values = g.uniform(shape[0] * shape[1] * shape[2] * shape[3], -60, 60);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t k = i % shape[0], row = i / shape[0];
    values[i] =
        std::ldexp(k % 32 == row % 32 ? -127.0f : std::round(values[i]), -static_cast<int>((row + k / 256) % 4));
  }
  return g.input(GGML_TYPE_F32, shape, values);
}

// Weights whose spread and centre differ from one 16 to the next, so that every scale and min matters.
ggml_tensor* uneven_weights(Graph& g, ggml_type type, Graph::Shape shape) {
  std::ranges::replace(shape, 0, 1);
  Floats values = g.uniform(shape[0] * shape[1] * shape[2] * shape[3], -1, 1);
  const Floats spans = g.uniform(std::ssize(values) / 16 + 2, -1, 1);
  for (size_t i = 0; i < values.size(); ++i) values[i] = values[i] * spans[i / 16] + 0.3f * spans[i / 16 + 1];
  return g.input(type, shape, values);
}

constexpr double kProductRounding = 2e-5;

class MulMat : public testing::TestWithParam<ggml_type> {
 protected:
  // More than one chunk, and not a whole number of them where the format allows.
  static int64_t depth() { return ggml_blck_size(GetParam()) == 256 ? 512 : 576; }
};

TEST_P(MulMat, MatchesGgml) {
  for (const auto& [rows, tokens] : {std::pair{70, 1}, {300, 2}, {1, 2}, {33, 5}, {64, 9}, {37, 16}}) {
    SCOPED_TRACE(testing::Message() << rows << " rows, " << tokens << " tokens");
    expect_matches_ggml(
        [&](Graph& g) {
          ggml_tensor* weights = uneven_weights(g, GetParam(), {depth(), rows});
          return ggml_mul_mat(g, weights, exact_input(g, {depth(), tokens}));
        },
        kProductRounding);
  }
}

TEST_P(MulMat, StaysCloseWhenActivationsAreRounded) {
  expect_matches_ggml(
      [&](Graph& g) {
        ggml_tensor* weights = uneven_weights(g, GetParam(), {depth(), 32});
        return ggml_mul_mat(g, weights, g.random(GGML_TYPE_F32, {depth(), 7}));
      },
      0.03);
}

TEST_P(MulMat, LargestCodesDoNotSaturate) {
  for (const float sign : {1.0f, -1.0f}) {
    expect_matches_ggml(
        [&](Graph& g) {
          Floats values(256 * 4, sign);
          for (size_t i = 0; i < values.size(); i += 16) values[i] = -sign;
          ggml_tensor* weights = g.input(GetParam(), {256, 4}, values);
          return ggml_mul_mat(g, weights, g.input(GGML_TYPE_F32, {256, 2}, Floats(512, 127)));
        },
        kProductRounding);
  }
}

TEST_P(MulMat, GivesATokenTheSameBitsInAnyBatch) {
  constexpr int64_t kRows = 40;
  const auto first_tokens = [](int64_t tokens) {
    return compute_hooked([=](Graph& g) {
      ggml_tensor* weights = uneven_weights(g, GetParam(), {depth(), kRows});
      return ggml_mul_mat(g, weights, g.random(GGML_TYPE_F32, {depth(), tokens}));
    });
  };
  for_each_target([&] {
    const Floats batch = first_tokens(13);
    for (const int64_t tokens : {1, 2, 5}) {
      EXPECT_TRUE(first_tokens(tokens) == Floats(batch.begin(), batch.begin() + tokens * kRows)) << tokens;
    }
  });
}

// A machine uses only one of the two, so this calls the product itself.
TEST_P(MulMat, GivesTheSameBitsFromOneStreamAsFromMany) {
  constexpr int64_t kRows = 173;
  ggml_tensor *weights = nullptr, *input = nullptr;
  const Graph owner([&](Graph& g) {
    weights = uneven_weights(g, GetParam(), {depth(), kRows});
    input = g.random(GGML_TYPE_F32, {depth()});
    return ggml_mul_mat(g, weights, input);
  });
  const auto team = std::make_unique<Team>();
  for_each_target([&] {
    const Product& product = *(ggml_is_quantized(GetParam()) ? quant_product : float_product)(GetParam());
    std::byte* packed = team->shared.reserve(ceil_div(depth(), kChunk) * product.chunk_bytes);
    product.pack(static_cast<const float*>(input->data), depth(), packed, product.chunk_bytes);
    const auto multiply = [&](bool in_one_stream) {
      Floats out(kRows, NAN);
      const Column column{packed, out.data()};
      product.multiply({.weights = static_cast<const uint8_t*>(weights->data),
                        .row_stride = weights->nb[1],
                        .first_row = 0,
                        .end_row = kRows,
                        .depth = depth(),
                        .columns = {&column, 1},
                        .chunk_stride = product.chunk_bytes,
                        .in_one_stream = in_one_stream},
                       Worker(*team, 0, 1));
      return out;
    };
    EXPECT_EQ(multiply(true), multiply(false));
  });
}

TEST_P(MulMat, ExpertsMatchGgml) {
  constexpr int64_t kExperts = 6, kSlots = 3;
  for (const auto& [tokens, inputs] : {std::pair<int64_t, int64_t>{1, 1}, {11, 1}, {4, kSlots}}) {
    expect_matches_ggml(
        [&](Graph& g) {
          // As in libllama, the ids are the first columns of a wider tensor. The last expert is never chosen.
          Floats order(kExperts * tokens);
          for (int64_t i = 0; i < std::ssize(order); ++i) order[i] = (i / kExperts * 2 + i % kExperts) % (kExperts - 1);
          ggml_tensor* ids = g.input(GGML_TYPE_I32, {kExperts, tokens}, order);
          ggml_tensor* weights = uneven_weights(g, GetParam(), {256, 35, kExperts});
          return ggml_mul_mat_id(g, weights, exact_input(g, {256, inputs, tokens}),
                                 ggml_view_2d(g, ids, kSlots, tokens, ids->nb[1], 0));
        },
        kProductRounding);
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, MulMat,
                         testing::Values(GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q4_0, GGML_TYPE_Q4_1,
                                         GGML_TYPE_Q5_0, GGML_TYPE_Q5_1, GGML_TYPE_Q8_0, GGML_TYPE_Q2_K, GGML_TYPE_Q3_K,
                                         GGML_TYPE_Q4_K, GGML_TYPE_Q5_K, GGML_TYPE_Q6_K, GGML_TYPE_IQ2_XXS,
                                         GGML_TYPE_IQ2_XS, GGML_TYPE_IQ2_S, GGML_TYPE_IQ3_XXS, GGML_TYPE_IQ3_S,
                                         GGML_TYPE_IQ4_NL, GGML_TYPE_IQ4_XS, GGML_TYPE_MXFP4),
                         [](const auto& info) { return ggml_type_name(info.param); });

TEST(MulMatLayout, FloatRowsOfAnyLength) {
  for (const int64_t depth : {1, 19, 131, 259}) {
    expect_matches_ggml(
        [&](Graph& g) {
          ggml_tensor* weights = g.random(GGML_TYPE_F16, {depth, 21});
          return ggml_mul_mat(g, weights, exact_input(g, {depth, 3}));
        },
        kProductRounding);
  }
}

TEST(MulMatLayout, MoreColumnsThanOneGroup) {
  for (const ggml_type type : {GGML_TYPE_F32, GGML_TYPE_Q8_0}) {
    expect_matches_ggml(
        [&](Graph& g) {
          ggml_tensor* weights = g.random(type, {64, 40});
          return ggml_mul_mat(g, weights, exact_input(g, {64, 529}));
        },
        kProductRounding);
  }
}

TEST(MulMatLayout, BroadcastsPermutedOperands) {
  for (const ggml_type type : {GGML_TYPE_F16, GGML_TYPE_Q8_0}) {
    expect_matches_ggml(
        [&](Graph& g) {
          ggml_tensor* weights = ggml_permute(g, g.random(type, {64, 2, 45, 1}), 0, 2, 1, 3);
          return ggml_mul_mat(g, weights, ggml_permute(g, exact_input(g, {64, 6, 5, 2}), 0, 2, 1, 3));
        },
        kProductRounding);
  }
}

TEST(MulMatLayout, ZeroActivationsGiveZeros) {
  expect_matches_ggml(
      [](Graph& g) {
        return ggml_mul_mat(g, g.random(GGML_TYPE_Q4_K, {256, 3}), g.input(GGML_TYPE_F32, {256}, Floats(256)));
      },
      0);
}

// Build 9222 aborts on such an id, so there is no result of ggml's to compare with.
TEST(MulMatLayout, AnUnusedExpertSlotIsZero) {
  const auto with_ids = [](const Floats& ids) {
    return compute_hooked([&](Graph& g) {
      ggml_tensor* weights = g.random(GGML_TYPE_Q8_0, {32, 3, 2});
      return ggml_mul_mat_id(g, weights, g.random(GGML_TYPE_F32, {32}), g.input(GGML_TYPE_I32, {2}, ids));
    });
  };
  Floats expected = with_ids({0, 1});
  std::fill_n(expected.begin(), 3, 0.0f);
  EXPECT_EQ(with_ids({-1, 1}), expected);
  EXPECT_EQ(with_ids({-1, -1}), Floats(6));
}

}  // namespace
}  // namespace hearth::kernels
