#include "scheduler/cost_model.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <map>

namespace hearth::scheduler {
namespace {

TEST(CostModel, ForeseesThatDeeperTokensCostMore) {
  CostModel model;
  EXPECT_FALSE(model.seconds(0, 100));
  const auto cost = [](double from, double tokens) { return tokens * (0.002 + 1e-7 * (from + tokens / 2)); };
  for (size_t at = 0; at < 20'000; at += 500) model.ran(at, 500, cost(at, 500));
  EXPECT_NEAR(model.seconds(20'000, 100'000).value_or(0), cost(20'000, 100'000), 0.05 * cost(20'000, 100'000));
}

// The size that most of 200 chunks have, on a device where a chunk takes `seconds` and a little more with depth.
size_t usual_chunk(double longest_seconds, size_t first, const std::function<double(double tokens)>& seconds) {
  ChunkSize size(longest_seconds, 8, 2048, first);
  std::map<size_t, int> counts;
  for (int chunk = 0; chunk < 200; ++chunk) {
    const double stall = chunk == 40 ? 3 : 1;
    ++counts[size.tokens()];
    size.ran(size.tokens(), stall * (1 + chunk / 400.0) * seconds(size.tokens()));
  }
  return std::ranges::max_element(counts, {}, [](const auto& count) { return count.second; })->first;
}

TEST(CostModel, ExpectsThatBeforeItHasBeenDeep) {
  CostModel model;
  model.ran(0, 512, 1.024);
  EXPECT_GT(model.seconds(512, 30'000), 2 * 60.0);
}

TEST(ChunkSize, IsTheLargestThatKeepsWithinItsTime) {
  EXPECT_EQ(usual_chunk(4, 2048, [](double tokens) { return tokens / 2000; }), 2048U);
  EXPECT_EQ(usual_chunk(4, 2048, [](double tokens) { return tokens / 100; }), 256U);
  EXPECT_EQ(usual_chunk(0.25, 32, [](double tokens) { return tokens / 100; }), 16U);
}

TEST(ChunkSize, StopsShrinkingWhereHalfWouldTakeNearlyAsLong) {
  EXPECT_EQ(usual_chunk(0.25, 32, [](double tokens) { return 0.4 + tokens / 600; }), 128U);
}

TEST(ChunkSize, LeavesABatchThatComputesSlowerThanItsHalf) {
  EXPECT_EQ(usual_chunk(4, 2048, [](double tokens) { return tokens / (tokens > 1024 ? 2000 : 3000); }), 1024U);
}

}  // namespace
}  // namespace hearth::scheduler
