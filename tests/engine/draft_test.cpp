#include <gmock/gmock.h>

#include "engine/logits.h"
#include "engine/mtp_head.h"

namespace hearth::engine {
namespace {

using test::distance;
using test::must;
using test::random_tokens;
using test::run;

TEST(KvWrites, EachGraphEndsAtTheLaterOfItsTwoWrites) {
  KvWrites writes;
  const auto completes = [&](ggml_op op, const char* name) {
    ggml_tensor node{.op = op};
    return writes.completes(*ggml_set_name(&node, name));
  };
  for (const auto& [first, second] :
       {std::pair{"cache_k_l4 (view)", "cache_v_l4 (view)"}, {"cache_v_l4 (view)", "cache_k_l4 (view)"}}) {
    EXPECT_FALSE(completes(GGML_OP_SET_ROWS, first));
    EXPECT_FALSE(completes(GGML_OP_VIEW, second));
    EXPECT_TRUE(completes(GGML_OP_SET_ROWS, second));
  }
}

struct DraftVariant {
  const char* name;
  const char* shape;
  ModelOptions model;
};

class Trial : public testing::TestWithParam<DraftVariant> {
 protected:
  void SetUp() override {
    start_runtime(GetParam().model.own_kernels);
    if (!test::can_load(GetParam().shape)) GTEST_SKIP() << "this libllama is too old";
    if (GetParam().model.gpu_layers != 0 && find_gpu().name.empty()) {
      ASSERT_FALSE(env("HEARTH_REQUIRE_GPU")) << "no GPU was found";
      GTEST_SKIP() << "no GPU";
    }
    model = test::load_model(GetParam().shape, GetParam().model);
    layout = must(probe(*model, {})).layout;
  }

  std::unique_ptr<Context> fresh() { return must(Context::create(*model, {.tokens = 1024, .slots = 3}, layout)); }

  std::unique_ptr<Model> model;
  StateLayout layout;
};

// The neighbours make libllama move the recurrent states about between the trials.
TEST_P(Trial, ThoseThatAreTakenBackLeaveNoTrace) {
  const float tolerance = test::tolerance_for(*model);
  const auto tried = fresh();
  const auto plain = fresh();
  for (unsigned round = 0; round < 24; ++round) {
    const size_t id = round * round % 5 % 3;
    const Tokens next = random_tokens(1 + round % 4, round);
    ASSERT_LT(distance(run(*tried, tried->slots()[id], next), run(*plain, plain->slots()[id], next)), tolerance)
        << "round " << round;

    Slot& slot = tried->slots()[id];
    // Short drafts and long ones in turn, since they are taken back in different ways.
    const size_t drafted = round % 2 == 0 ? 4 : 1;
    const Tokens trial = random_tokens(drafted + 1, 100 + round);
    const size_t before = slot.tokens().size();
    const size_t wrong = round % 3 == 0 ? 0 : 1;
    must(tried->verify_draft(slot, trial, drafted));
    const std::vector<float> last(tried->logits(drafted - wrong).begin(), tried->logits(drafted - wrong).end());
    must(tried->settle_draft(slot, wrong));
    const size_t kept = wrong == 0 || drafted <= tried->rewindable() ? trial.size() - wrong : 0;
    ASSERT_EQ(slot.tokens().size(), before + kept);
    if (kept > 0) {
      EXPECT_LT(distance(last, run(*plain, plain->slots()[id], TokenSpan(trial).first(kept))), tolerance);
    }
    if (model->uses_mtp()) {
      EXPECT_EQ(must(tried->draft(slot, 7, 3)), must(plain->draft(plain->slots()[id], 7, 3)));
    }
  }
}

TEST_P(Trial, ANewConversationInheritsNothingFromTheLastInItsPlace) {
  const Tokens tokens = random_tokens(3, 1);
  const auto context = fresh();
  const std::vector<float> first = run(*context, context->slots()[0], tokens);
  context->slots()[0].clear();
  EXPECT_LT(distance(run(*context, context->slots()[1], tokens), first), test::tolerance_for(*model));
}

INSTANTIATE_TEST_SUITE_P(
    On, Trial,
    testing::Values(DraftVariant{"hybrid", "tiny", {0}}, DraftVariant{"ggml_kernels", "tiny", {0, false}},
                    DraftVariant{"attention_only", "tiny-attention", {0}}, DraftVariant{"window", "tiny-swa", {0}},
                    DraftVariant{"mtp", "tiny-mtp", {0, true, true}}, DraftVariant{"gpu", "tiny", {}},
                    DraftVariant{"latent", "tiny-latent", {0}}, DraftVariant{"qwen4exp", "tiny-qwen4exp", {0}},
                    DraftVariant{"gpu_and_ram", "tiny", {.cpu_moe = 3}},
                    DraftVariant{"gpu_and_ram_mtp", "tiny-mtp", {.mtp = true, .cpu_moe = kAllLayers}}),
    [](const auto& info) { return info.param.name; });

TEST(TrialLogits, AreThoseOfDecodingOneByOne) {
  const auto model = test::load_model();
  const auto context = must(Context::create(*model, {.slots = 2}, must(probe(*model, {})).layout));
  for (Slot& slot : context->slots()) run(*context, slot, random_tokens(20, 1));
  const Tokens trial = random_tokens(4, 2);
  std::vector<std::vector<float>> expected;
  for (const Token token : trial) expected.push_back(run(*context, context->slots()[0], Tokens{token}));
  must(context->verify_draft(context->slots()[1], trial, 3));
  for (size_t row = 0; row < trial.size(); ++row) {
    EXPECT_LT(distance({context->logits(row).begin(), context->logits(row).end()}, expected[row]), test::kTolerance);
  }
}

class Head : public testing::Test {
 protected:
  struct Saved {
    Buffer segment;
    Buffer snapshot;
  };

  Saved save(TokenSpan tokens) {
    source.clear();
    run(*context, source, tokens);
    Saved saved{Buffer(layout.segment_bytes(tokens.size())), Buffer(layout.snapshot_bytes)};
    must(source.save_segment({0, tokens.size()}, saved.segment.span()));
    must(source.save_snapshot(saved.snapshot.span()));
    return saved;
  }

  Tokens drafts(const Slot& slot) {
    Tokens all;
    for (Token next = 0; next < 20; ++next) append(all, must(context->draft(slot, next, 2)));
    return all;
  }

  Tokens drafts_after(TokenSpan tokens, Buffer& segment, Buffer& snapshot) {
    must(target.begin_restore(tokens, target, 0));
    must(target.load_segment({0, tokens.size()}, {0, tokens.size()}, segment.span()));
    must(target.load_snapshot(tokens.size(), snapshot.span()));
    return drafts(target);
  }

  const std::unique_ptr<Model> model = test::load_model("tiny-mtp", {.gpu_layers = 0, .mtp = true});
  const StateLayout layout = must(probe(*model, {})).layout;
  const std::unique_ptr<Context> context = must(Context::create(*model, {.slots = 2}, layout));
  Slot& source = context->slots()[0];
  Slot& target = context->slots()[1];
};

TEST_F(Head, ItsKvAndItsHiddenRowAreRestoredWithTheRest) {
  const Tokens tokens = random_tokens(30, 1);
  Saved other = save(random_tokens(30, 2));
  Saved own = save(tokens);
  const Tokens live = drafts(source);
  ASSERT_EQ(live.size(), 40U);
  EXPECT_EQ(drafts_after(tokens, own.segment, own.snapshot), live);
  EXPECT_NE(drafts_after(tokens, other.segment, own.snapshot), live);
  EXPECT_NE(drafts_after(tokens, own.segment, other.snapshot), live);
}

TEST_F(Head, CostsNothingAtEachTokenAndDraftsAsIfItHadKeptInStep) {
  const Tokens tokens = random_tokens(100, 1);
  const auto plain = test::load_model("tiny-mtp", {.gpu_layers = 0});
  const auto headless = must(Context::create(*plain, {}, must(probe(*plain, {})).layout));
  const auto nodes_for_all = [&](Context& runner, Slot& slot) {
    const uint64_t before = runner.nodes_on_own_kernels();
    for (const Token token : tokens) run(runner, slot, Tokens{token});
    return runner.nodes_on_own_kernels() - before;
  };
  // To keep a state takes up to three more nodes in each of the three recurrent layers. One run of the head takes ten.
  EXPECT_LT(nodes_for_all(*context, source), nodes_for_all(*headless, headless->slots()[0]) + 10 * tokens.size());

  for (const Token token : tokens) {
    run(*context, target, Tokens{token});
    must(context->draft(target, 0, 1));
  }
  EXPECT_EQ(drafts(source), drafts(target));
}

TEST_F(Head, AWrongDraftOfOneTokenCostsOnlyThatToken) {
  run(*context, source, random_tokens(10, 1));
  must(context->verify_draft(source, random_tokens(2, 2), 1));
  must(context->settle_draft(source, 1));
  EXPECT_EQ(source.tokens().size(), 11U);
  EXPECT_EQ(source.most_drafted(), 1U);
}

TEST_F(Head, AFileWithoutOneIsRefused) {
  const auto plain = test::load_model("tiny", {.gpu_layers = 0, .mtp = true});
  EXPECT_THAT(probe(*plain, {}).error().message, testing::HasSubstr("no Qwen3.5 MTP head"));
}

}  // namespace
}  // namespace hearth::engine
