#include "engine/sampler.h"

#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "engine/logprobs.h"
#include "support/tiny_model.h"

namespace hearth::engine {
namespace {

using testing::ElementsAre;

const std::vector<float> kLogits = {std::log(0.1F), std::log(0.5F), std::log(0.25F), std::log(0.15F)};

Tokens draw(const Sampling& sampling, size_t count) {
  static const auto model = test::load_model();
  std::vector<float> logits = kLogits;
  logits.resize(model->vocabulary().size(), -INFINITY);
  Sampler sampler(sampling, model->vocabulary(), count);
  Tokens tokens(count);
  for (Token& token : tokens) sampler.accept(token = sampler.draw(logits));
  return tokens;
}

std::set<Token> support(Sampling sampling) {
  sampling.seed = 1;
  const Tokens tokens = draw(sampling, 300);
  return {tokens.begin(), tokens.end()};
}

TEST(Sampler, EachLimitNarrowsTheChoice) {
  EXPECT_THAT(support({}), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(support({.temperature = 0}), ElementsAre(1));
  EXPECT_THAT(support({.top_p = 0.7F}), ElementsAre(1, 2));
  EXPECT_THAT(support({.top_k = 3}), ElementsAre(1, 2, 3));
  EXPECT_THAT(support({.min_p = 0.4F}), ElementsAre(1, 2));
  EXPECT_THAT(support({.logit_bias = {{1, -100}}}), ElementsAre(0, 2, 3));
}

TEST(Sampler, PenaltiesCountTheReply) {
  EXPECT_THAT(draw({.temperature = 0, .presence_penalty = 1}, 4), ElementsAre(1, 2, 1, 1));
  EXPECT_THAT(draw({.temperature = 0, .frequency_penalty = 1}, 4), ElementsAre(1, 2, 1, 3));
}

TEST(Sampler, ABiasOrAPenaltyComesBeforeTopK) {
  EXPECT_THAT(support({.top_k = 2, .logit_bias = {{0, 2}}}), ElementsAre(0, 1));
  EXPECT_THAT(support({.top_k = 2, .logit_bias = {{1, -1.4F}}}), ElementsAre(2, 3));
  EXPECT_THAT(draw({.top_k = 1, .frequency_penalty = 1}, 4), ElementsAre(1, 2, 1, 3));
}

TEST(Sampler, EverySeedRepeats) {
  for (const uint64_t seed : {uint64_t{0}, uint64_t{0xFFFFFFFF}, ~uint64_t{0}}) {
    EXPECT_EQ(draw({.seed = seed}, 50), draw({.seed = seed}, 50));
  }
  EXPECT_NE(draw({.seed = 1}, 50), draw({.seed = 2}, 50));
}

TEST(Logprobs, GiveTheChosenTokenAndThenTheLikeliest) {
  const auto found = logprobs(kLogits, 3, 2);
  ASSERT_EQ(found.size(), 3U);
  EXPECT_NEAR(found[0].logprob, std::log(0.15), 1e-6);
  EXPECT_EQ(found[1].token, 1);
  EXPECT_EQ(found[2].token, 2);
}

}  // namespace
}  // namespace hearth::engine
