#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "kernels/compare.h"

namespace hearth::kernels {
namespace {

struct Attention {
  int64_t size = 64, value_size = size, heads = 4, kv_heads = 2, tokens = 1, cells = 100, streams = 1;
  ggml_type type = GGML_TYPE_F32;
  // Runs ggml's arithmetic in single precision on what `type` holds: its own f16 sums are far coarser than ours.
  bool widen_first = false;
  std::function<float(int64_t token, int64_t cell)> mask = [last = cells - tokens](int64_t token, int64_t cell) {
    return cell <= last + token ? 0 : -INFINITY;
  };
  int64_t first_token = 0, token_count = tokens;  // the part of the batch that is run
  std::function<void(Floats& cache)> edit_cache = [](Floats&) {};
  float max_bias = 0, softcap = 0;

  // Cell-major like libllama's cache, and seen through a permutation.
  ggml_tensor* cache(Graph& g, int64_t row_size) const {
    Floats values = g.uniform(row_size * kv_heads * cells * streams, -1, 1);
    edit_cache(values);
    ggml_tensor* stored = g.input(type, {row_size, kv_heads, cells, streams}, values);
    return ggml_permute(g, widen_first ? ggml_cast(g, stored, GGML_TYPE_F32) : stored, 0, 2, 1, 3);
  }

  ggml_tensor* operator()(Graph& g) const {
    ggml_tensor* all = g.random(GGML_TYPE_F32, {size, heads, tokens, streams}, -8, 8);
    ggml_tensor* q = ggml_view_4d(g, all, size, heads, token_count, streams, all->nb[1], all->nb[2], all->nb[3],
                                  first_token * all->nb[2]);
    ggml_tensor* k = cache(g, size);
    ggml_tensor* v = cache(g, value_size);
    Floats biases;
    for (int64_t stream = 0; stream < streams; ++stream) {
      for (int64_t token = first_token; token < first_token + token_count; ++token) {
        for (int64_t cell = 0; cell < cells; ++cell) biases.push_back(cell < stream ? -INFINITY : mask(token, cell));
      }
    }
    return ggml_flash_attn_ext(g, ggml_permute(g, q, 0, 2, 1, 3), k, v,
                               g.input(GGML_TYPE_F16, {cells, token_count, 1, streams}, biases),
                               1 / std::sqrt(static_cast<float>(size)), max_bias, softcap);
  }
};

// The worst element, with queries, keys, weights and values all rounded to 16-bit codes.
constexpr double kCodeRounding = 4e-3;

TEST(Attention, MatchesGgmlForEachHeadSize) {
  for (const int64_t size : {64, 128, 256}) {
    expect_matches_ggml(Attention{.size = size, .cells = 77}, kCodeRounding);
    expect_matches_ggml(Attention{.size = size, .heads = 9, .kv_heads = 3, .tokens = 13, .cells = 150}, kCodeRounding);
  }
  expect_matches_ggml(Attention{.size = 96, .value_size = 32, .heads = 1, .kv_heads = 1, .tokens = 5}, kCodeRounding);
}

TEST(Attention, MatchesGgmlFromAnEmptyContext) {
  expect_matches_ggml(Attention{.heads = 16, .kv_heads = 1, .tokens = 70, .cells = 70}, kCodeRounding);
}

TEST(Attention, MatchesGgmlOverSeveralSegments) {
  expect_matches_ggml(Attention{.tokens = 3, .cells = 2049}, kCodeRounding);
  expect_matches_ggml(Attention{.heads = 16, .kv_heads = 1, .tokens = 9, .cells = 2100}, kCodeRounding);
}

TEST(Attention, MatchesGgmlOverSeveralStreams) {
  for (const int64_t cells : {90, 1100}) {
    expect_matches_ggml(Attention{.tokens = 3, .cells = cells, .streams = 2}, kCodeRounding);
  }
}

TEST(Attention, MatchesGgmlWithASoftCapWithSinksAndWithoutAMask) {
  for (const int64_t cells : {77, 128, 2100}) {
    const Attention plain{.tokens = 5, .cells = cells};
    Attention capped = plain;
    capped.softcap = 2;
    expect_matches_ggml(capped, kCodeRounding);
    const auto with_sinks = [&](Graph& g) {
      ggml_tensor* node = plain(g);
      ggml_flash_attn_ext_add_sinks(node, g.input(GGML_TYPE_F32, {plain.heads}, {-3, 6, 9, 200}));
      return node;
    };
    expect_matches_ggml(with_sinks, kCodeRounding);
    const auto unmasked = [&](Graph& g) {
      ggml_tensor* node = plain(g);
      node->src[3] = nullptr;
      return node;
    };
    expect_matches_ggml(unmasked, kCodeRounding);
  }
}

TEST(Attention, ReadsEveryCacheType) {
  for (const ggml_type type : {GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0}) {
    SCOPED_TRACE(ggml_type_name(type));
    const Attention attention{.size = 128, .tokens = 5, .type = type};
    expect_matches_ggml(attention, 0.1);  // ggml rounds the queries to the cache's precision
    Attention precise = attention;
    precise.widen_first = true;
    const Floats expected = Graph(precise).compute(nullptr, 1);
    for_each_target([&] { EXPECT_LE(relative_error(compute_hooked(attention), expected), kCodeRounding); });
  }
}

TEST(Attention, IsMorePreciseThanGgmlOnAnF16Cache) {
  if (ggml_version()[0] != '0')
    GTEST_SKIP() << "from 1.0 on, ggml's result is that of single precision, and ours is not";
  // With and without a few dimensions that dwarf the rest, as trained keys and values have.
  for (const float outlier : {1.0f, 10.0f}) {
    Attention attention{.size = 256, .tokens = 4, .cells = 1500, .type = GGML_TYPE_F16};
    attention.edit_cache = [=](Floats& cache) {
      for (size_t i = 0; i < cache.size(); i += 64) cache[i] *= outlier;
    };
    const Floats from_ggml = Graph(attention).compute(nullptr, 1);
    Attention precise = attention;
    precise.widen_first = true;
    const Floats expected = Graph(precise).compute(nullptr, 1);
    for_each_target(
        [&] { EXPECT_LT(relative_error(compute_hooked(attention), expected), relative_error(from_ggml, expected)); });
  }
}

TEST(Attention, EqualOperandsDoNotOverflow) {
  for (const float value : {60000.0f, -1e-6f, 0.0f}) {
    const auto build = [=](Graph& g) {
      ggml_tensor* cache = g.input(GGML_TYPE_F32, {256, 300}, Floats(256 * 300, value));
      return ggml_flash_attn_ext(g, g.input(GGML_TYPE_F32, {256}, Floats(256, 1)), cache, cache,
                                 g.input(GGML_TYPE_F16, {300}, Floats(300)), 1e-6f, 0, 0);
    };
    expect_matches_ggml(build, 2e-4);
  }
}

// The operands are set directly, since build 9222 has no function that makes such a node.
TEST(Attention, FollowsAListOfRows) {
  constexpr int64_t kRows = 50, kCells = 20;
  const auto attention = [](bool listed) {
    return [=](Graph& g) {
      ggml_tensor* node = Attention{.kv_heads = 1, .tokens = 3, .cells = kCells, .streams = 2}(g);
      Floats rows(2 * kCells);
      for (size_t i = 0; i < rows.size(); ++i) rows[i] = static_cast<float>(i * 7 % kRows);
      ggml_tensor* all_rows = g.input(GGML_TYPE_I32, {2 * kCells}, rows);
      for (const int i : {1, 2}) {
        ggml_tensor* cache = g.random(GGML_TYPE_F32, {64, kRows});
        node->src[i] = listed ? cache : ggml_reshape_4d(g, ggml_get_rows(g, cache, all_rows), 64, kCells, 1, 2);
      }
      rows[kCells] = -1;  // padding, which the second stream's mask hides
      if (listed) node->src[5] = g.input(GGML_TYPE_I32, {kCells, 2}, rows);
      return node;
    };
  };
  expect_matches_ggml(attention(false), kCodeRounding);
  for_each_target([&] { EXPECT_TRUE(compute_hooked(attention(true)) == compute_hooked(attention(false))); });
}

TEST(Attention, HonoursAnyMask) {
  const auto scattered = [](int64_t token, int64_t cell) {
    const int64_t noise = (cell * 7919 + token * 104729) % 13;
    return token == 2 || noise < 6 || (cell > 200 && cell < 500) ? -INFINITY : -0.25f * static_cast<float>(noise);
  };
  const auto interleaved = [](int64_t token, int64_t cell) { return cell % 2 == token / 3 ? 0 : -INFINITY; };
  const auto growing_backwards = [](int64_t token, int64_t cell) { return cell >= 2600 - 500 * token ? 0 : -INFINITY; };
  for (const int64_t cells : {600, 2600}) {
    expect_matches_ggml(Attention{.tokens = 6, .cells = cells, .mask = scattered}, kCodeRounding);
    expect_matches_ggml(Attention{.tokens = 6, .cells = cells, .mask = interleaved}, kCodeRounding);
    expect_matches_ggml(Attention{.tokens = 6, .cells = cells, .mask = growing_backwards}, kCodeRounding);
  }
}

TEST(Attention, IgnoresWhatMaskedCellsHold) {
  // No token sees cell 5, and only the last token sees cell 99.
  const Attention clean{.tokens = 16, .type = GGML_TYPE_F16, .mask = [](int64_t token, int64_t cell) {
                          return cell != 5 && cell <= 84 + token ? 0 : -INFINITY;
                        }};
  const int64_t cell_values = clean.size * clean.kv_heads, token_values = clean.size * clean.heads;
  Attention stale = clean;
  stale.edit_cache = [&](Floats& cache) {
    std::fill_n(cache.begin() + 5 * cell_values, cell_values, INFINITY);
    std::fill_n(cache.begin() + 99 * cell_values, cell_values, NAN);
  };
  for_each_target([&] {
    const Floats expected = compute_hooked(clean), actual = compute_hooked(stale);
    EXPECT_TRUE(std::equal(actual.begin(), actual.end() - token_values, expected.begin()));
    EXPECT_TRUE(std::isnan(actual.back()));
  });
}

TEST(Attention, GivesATokenTheSameBitsInAnyBatch) {
  // The batch crosses the end of a segment, and is too large to have its context split as a small one has.
  const Attention whole{.heads = 8, .kv_heads = 1, .tokens = 40, .cells = 2070, .type = GGML_TYPE_F16};
  for_each_target([&] {
    const Floats expected = compute_hooked(whole);
    for (const auto& [first, count] : {std::pair{0, 1}, {39, 1}, {15, 6}}) {
      Attention part = whole;
      part.first_token = first;
      part.token_count = count;
      const Floats actual = compute_hooked(part);
      EXPECT_TRUE(std::equal(actual.begin(), actual.end(), expected.begin() + first * whole.size * whole.heads));
    }
  });
}

TEST(Attention, GivesTheSameBitsToAFewRowsAsToMany) {
  // Up to four rows for each KV head are multiplied directly, and neighbouring KV heads then share a block.
  for (const ggml_type type : {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0}) {
    SCOPED_TRACE(ggml_type_name(type));
    const Attention whole{
        .size = 96, .value_size = 32, .heads = 6, .kv_heads = 6, .tokens = 40, .cells = 1100, .type = type};
    for_each_target([&] {
      const Floats expected = compute_hooked(whole);
      for (const int64_t count : {1, 2, 3, 4, 5}) {
        Attention part = whole;
        part.first_token = 30;
        part.token_count = count;
        const Floats actual = compute_hooked(part, 1);
        EXPECT_TRUE(std::equal(actual.begin(), actual.end(), expected.begin() + 30 * whole.value_size * whole.heads));
      }
    });
  }
}

TEST(Attention, MatchesGgmlWithManyKvHeads) {
  for (const int64_t cells : {200, 3100}) {
    expect_matches_ggml(Attention{.heads = 24, .kv_heads = 12, .tokens = 2, .cells = cells, .streams = 2},
                        kCodeRounding);
  }
}

TEST(Attention, GivesTheSameBitsWhereverTheCellsLie) {
  const Attention packed{.cells = 3600, .mask = [](int64_t, int64_t cell) { return cell < 1200 ? 0 : -INFINITY; }};
  const int64_t cell_values = packed.size * packed.kv_heads;
  Attention spread = packed;
  spread.mask = [](int64_t, int64_t cell) { return cell % 3 == 2 ? 0 : -INFINITY; };
  spread.edit_cache = [&](Floats& cache) {
    for (int64_t cell = 1199; cell >= 0; --cell) {
      std::copy_n(cache.begin() + cell * cell_values, cell_values, cache.begin() + (3 * cell + 2) * cell_values);
    }
  };
  for_each_target([&] { EXPECT_TRUE(compute_hooked(spread) == compute_hooked(packed)); });
}

TEST(Attention, LeavesOtherVariantsToGgml) {
  expect_left_to_ggml(Attention{.max_bias = 8}, {"FLASH_ATTN_EXT f32"});
  expect_left_to_ggml(Attention{.size = 80}, {"FLASH_ATTN_EXT f32"});
  expect_left_to_ggml(Attention{.type = GGML_TYPE_Q5_1}, {"FLASH_ATTN_EXT q5_1"});
}

}  // namespace
}  // namespace hearth::kernels
