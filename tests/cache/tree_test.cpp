#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <set>

#include "cache/index.h"
#include "cache/rig.h"

namespace hearth::cache {
namespace {

using test::Rig;
using test::text;
using testing::ElementsAre;

// A few long runs from a small alphabet, so that lists share prefixes and cross segment boundaries.
Tokens any_tokens() {
  Tokens tokens;
  for (int runs = *rc::gen::inRange(1, 6); runs > 0; --runs) {
    tokens.resize(tokens.size() + *rc::gen::element<size_t>(1, 2, 500, 1024), *rc::gen::element(0, 1, 2));
  }
  return tokens;
}

// The naive model is the set of token lists that have a snapshot.
size_t deepest(const std::set<Tokens>& model, const Tokens& tokens) {
  size_t best = 0;
  for (const Tokens& saved : model)
    best = common_prefix(saved, tokens) == saved.size() ? std::max(best, saved.size()) : best;
  return best;
}

TEST(Tree, ABranchThatBeginsWithAnImageIsAFork) {
  const Hash identity{1, 2};
  const Token image = std::numeric_limits<Token>::min() | kCellBegins;
  Tree tree;
  tree.insert(identity, Tokens{1, 2, 3});
  tree.insert(identity, Tokens{1, 2, 3, image, 4});
  EXPECT_TRUE(tree.walk(identity, Tokens{1, 2, 3, 5}).forks);
}

RC_GTEST_PROP(Tree, AgreesWithASetOfPrefixes, ()) {
  const Hash identity{1, 2};
  Tree tree;
  std::set<Tokens> model;
  for (int step = 0; step < 30; ++step) {
    const Tokens tokens = any_tokens();
    const Path path = tree.walk(identity, tokens);
    RC_ASSERT(path.deepest_snapshot() == deepest(model, tokens));
    RC_ASSERT(tree.walk({3, 4}, tokens).length == 0U);
    if (path.snapshots.empty() || *rc::gen::element(true, true, false)) {
      tree.insert(identity, tokens);
      model.insert(tokens);
    } else if (*rc::gen::arbitrary<bool>()) {
      model.erase(Tokens(tokens.begin(), tokens.begin() + path.deepest_snapshot()));
      for (Entry* lost : tree.lost_with(*path.snapshots.back())) tree.erase(*lost);
    } else {
      Segment& segment = *(*rc::gen::elementOf(path.steps)).segment;
      const size_t begin = segment.begin;
      std::erase_if(model, [&](const Tokens& saved) { return common_prefix(saved, tokens) > begin; });
      for (Entry* lost : tree.lost_with(segment)) tree.erase(*lost);
    }

    // Every segment serves a snapshot, and the labels alone give the same tree.
    std::set<const Entry*> needed;
    std::vector<store::Listed> files;
    for (const auto& [name, entry] : tree.entries()) {
      files.push_back({name, label_of(*entry)});
      if (Snapshot* snapshot = as_snapshot(entry)) {
        for (const Path::Step& on : Tree::path_to(*snapshot).steps) needed.insert(on.segment);
      }
    }
    RC_ASSERT(needed.size() == tree.segment_count());
    RC_ASSERT(tree.entries().size() - tree.segment_count() == model.size());
    Tree rebuilt;
    RC_ASSERT(add_files(rebuilt, files).empty());
    RC_ASSERT(rebuilt.walk(identity, tokens).deepest_snapshot() == deepest(model, tokens));
  }
}

RC_GTEST_PROP(Cache, RestoresRightAndKeepsItsBudgetsWhateverHappens, ()) {
  const uint64_t capacity = *rc::gen::element<uint64_t>(0, 100'000, 300'000, kGiB);
  Rig rig(capacity, least_ram(test::kLayout) + *rc::gen::element<uint64_t>(0, 100'000, kGiB));
  for (int step = 0; step < 15; ++step) {
    const Tokens tokens = any_tokens();
    rig.run(tokens,
            {{*rc::gen::inRange<size_t>(0, tokens.size()), *rc::gen::element(Retention::turn, Retention::rolling)}});
    if (*rc::gen::arbitrary<bool>()) rig.cache->flush(Flush::all);
    if (*rc::gen::element(true, false, false, false)) rig.start();
  }
  rig.flush();
  RC_ASSERT(rig.disk.peak_bytes() <= capacity);
  RC_ASSERT(rig.store->usage().write_failures == 0U);
  RC_ASSERT(!testing::Test::HasFailure());
}

TEST(Placement, MergesCloseMarksAndKeepsTheLongerLivedRole) {
  const std::vector<Mark> marks = {{300, Retention::tip},
                                   {50, Retention::turn},
                                   {105, Retention::turn},
                                   {200, Retention::turn},
                                   {204, Retention::shared}};
  EXPECT_THAT(plan(marks, 100), ElementsAre(Mark{200, Retention::shared}, Mark{300, Retention::tip}));
}

TEST(Placement, NewerSnapshotsReplaceTipsAndRollingOnesOnly) {
  using enum Retention;
  EXPECT_THAT(replaced(std::vector{shared, turn, tip, tip, turn, tip, rolling, tip}), ElementsAre(6, 2));
  EXPECT_THAT(replaced(std::vector{tip, rolling, rolling, rolling, rolling, rolling, rolling}), ElementsAre(1));
}

TEST(Cache, ReadsOnlyWhatIsNotResident) {
  Rig rig;
  const Tokens tokens = text(1, 5 * kSegmentTokens);
  rig.run(tokens);
  rig.flush();
  rig.start();
  test::FakeSequence sequence(tokens, 4 * kSegmentTokens + 7);
  EXPECT_EQ(test::restore_whole(*rig.cache, tokens, 4 * kSegmentTokens + 7, sequence).value(), Tier::disk);
  EXPECT_EQ(rig.store->usage().bytes_read, test::kLayout.segment_bytes(kSegmentTokens) + test::kLayout.snapshot_bytes);
}

TEST(FormerIdentity, ItsStateIsRestoredAndContinued) {
  test::Rig rig;
  const Tokens first = test::text(1, 3000);
  rig.run(first);
  rig.flush();
  rig.config.former_identity = std::exchange(rig.config.identity, {2, 2});
  rig.start();
  EXPECT_EQ(rig.cache->for_group(Group::everyone()).match_other_models(first), 0U);
  const Tokens second = test::text(2, 500, first);
  EXPECT_EQ(rig.run(second), first.size());
  rig.flush();
  rig.start();
  EXPECT_EQ(rig.restore(second), second.size());
}

}  // namespace
}  // namespace hearth::cache
