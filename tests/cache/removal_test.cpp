// Deletion and pins, where conversations have tokens in common.
#include "cache/rig.h"

namespace hearth::test {
namespace {

class Removal : public testing::Test {
 protected:
  static constexpr Hash kFirst{0, 1};
  static constexpr Hash kSecond{0, 2};

  bool is_on_disk(Token token) {
    return std::ranges::any_of(rig.disk.names(".segment"), [&](const std::string& name) {
      return !std::ranges::search(rig.disk.bytes_of(name), ByteWriter().put(token).put(token + 1).bytes()).empty();
    });
  }

  Rig rig;
  const Tokens opening = text(1, 1500);
  const Tokens secret = text(2, 300, opening);
  const Tokens other = text(3, 2000, opening);
};

TEST_F(Removal, AConversationNeverHangsFromTheInsideOfAnothersSegment) {
  rig.run(secret, {}, {kFirst});
  rig.run(other, {{opening.size(), Retention::shared}}, {kSecond});
  rig.flush();
  rig.start();
  ASSERT_TRUE(is_on_disk(secret[1600]));
  EXPECT_TRUE(rig.remove({kFirst}).empty());
  EXPECT_FALSE(is_on_disk(secret[1600]));
  EXPECT_EQ(rig.restore(other), other.size());
  EXPECT_EQ(rig.restore(secret), opening.size());
  rig.remove({kSecond});
  EXPECT_TRUE(rig.disk.names(".segment").empty());
}

// As in the files of a release whose segments did not name their writers.
TEST_F(Removal, AnEndWhoseSnapshotsWereEvictedGoesAndWhatHungFromItIsReported) {
  rig.run(secret);
  rig.run(other);
  rig.flush();
  const Hash evicted = rig.cache->for_group(Group::everyone()).along(secret).back();
  rig.store->remove({store::Kind::snapshot, evicted});
  rig.start();
  EXPECT_TRUE(rig.remove({kSecond}, {}, text(9, 100)).empty());
  ASSERT_TRUE(is_on_disk(secret[1600]));

  const std::vector<LostState> lost = rig.remove({kFirst}, {}, secret);
  EXPECT_FALSE(is_on_disk(secret[1600]));
  ASSERT_EQ(lost.size(), 1U);
  EXPECT_EQ(lost[0].tokens, other);
}

TEST_F(Removal, ASnapshotThatTwoEndOnStaysUntilBothAreGone) {
  rig.run(secret, {}, {kFirst});
  const auto shared = rig.cache->for_group(Group::everyone()).share(secret, {kSecond});
  rig.claims.shares.emplace(shared.value(), Owner{kSecond});
  rig.flush();
  rig.remove({kFirst});
  rig.start();
  rig.remove({});
  EXPECT_EQ(rig.restore(secret), secret.size());
  rig.remove({kSecond});
  EXPECT_TRUE(rig.disk.names(".segment").empty());
}

TEST_F(Removal, ARequestThatOutlivesItsConversationSavesNothing) {
  rig.remove({kFirst});
  rig.run(secret, {}, {kFirst});
  EXPECT_EQ(rig.cache->stats().segments, 0U);
}

TEST_F(Removal, PinsThatOutgrowTheirShareAreEvictedLikeAnyState) {
  rig.stop();
  rig.options.capacity = kMiB;
  rig.store.emplace(rig.options);
  rig.cache.emplace(std::make_shared<cache::CacheCore>(*rig.store, 0, 0.25), rig.config).load();
  rig.cache->set_claims([] { return Claims{.pinned = {kFirst}}; });
  for (int topic = 1; topic <= 20; ++topic) {
    rig.run(text(topic, 4000), {}, {kFirst, PersonId::named("ann")});
    rig.flush();
  }
  for (int topic = 30; topic < 50; ++topic) {
    rig.run(text(topic, 4000), {}, {kSecond, PersonId::named("bob")});
    rig.flush();
  }
  rig.start();
  const auto holdings = rig.cache->holdings();
  EXPECT_GT(holdings.at(kFirst).bytes, 100 * kKiB);
  EXPECT_LE(holdings.at(kFirst).bytes, kMiB / 4);
  EXPECT_GT(holdings.at(kSecond).bytes, kMiB / 2);
}

}  // namespace
}  // namespace hearth::test
