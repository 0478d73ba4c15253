#include "cache/rig.h"

namespace hearth::cache {
namespace {

using test::Rig;
using test::text;

// One conversation on disk: two segments of 500 tokens, with a snapshot after each.
class Fault : public testing::Test {
 protected:
  Fault() {
    rig.run(tokens, {{500, Retention::turn}});
    rig.flush();
    rig.start();
  }

  std::string file_of(store::Kind kind) {
    const Hash first = segment_name(rig.config.identity, 0, TokenSpan(tokens).first(500)).id;
    const store::Name second = segment_name(first, 500, TokenSpan(tokens).subspan(500));
    return (kind == store::Kind::segment ? second : snapshot_name(second.id, 1000)).file_name();
  }

  Rig rig;
  const Tokens tokens = text(1, 1000);
};

class Damage : public Fault, public testing::WithParamInterface<std::tuple<store::Kind, bool, bool>> {};

TEST_P(Damage, IsSetAsideOnceAndTheNextLongestPrefixIsUsed) {
  const auto [kind, truncate, while_stopped] = GetParam();
  Bytes& file = rig.disk.bytes_of(file_of(kind));
  if (truncate) {
    file.pop_back();
  } else {
    file.back() ^= std::byte{0x10};
  }
  if (while_stopped) rig.start();
  EXPECT_EQ(rig.restore(tokens), 500U);
  EXPECT_EQ(rig.run(tokens), 500U);
  EXPECT_EQ(rig.rejects(Reject::damaged), 1U);
  rig.flush();
  rig.start();
  EXPECT_EQ(rig.restore(tokens), 1000U);
  EXPECT_EQ(rig.disk.names(".damaged").size(), 1U);
}

INSTANTIATE_TEST_SUITE_P(Each, Damage,
                         testing::Combine(testing::Values(store::Kind::segment, store::Kind::snapshot), testing::Bool(),
                                          testing::Bool()));

TEST_F(Fault, AMissingParentIsACountedMissAndItsOrphansGo) {
  for (const bool while_stopped : {false, true}) {
    rig.run(tokens);
    rig.flush();
    rig.start();
    ASSERT_TRUE(rig.disk.remove(file_of(store::Kind::segment)));
    if (while_stopped) rig.start();
    EXPECT_EQ(rig.restore(tokens), 500U);
    EXPECT_EQ(rig.rejects(Reject::missing), 1U);
    rig.flush();
    EXPECT_EQ(rig.disk.names(".snapshot").size(), 1U);
  }
}

TEST_F(Fault, AnotherIdentityIsACountedMissAndKeepsItsEntries) {
  const Hash own = std::exchange(rig.config.identity, {9, 9});
  rig.start();
  EXPECT_EQ(rig.restore(tokens), 0U);
  EXPECT_TRUE(rig.cache->for_group(Group::everyone()).lost_to_other_model(tokens, 0));
  EXPECT_EQ(rig.rejects(Reject::other_model), 1U);
  rig.config.identity = own;
  rig.start();
  EXPECT_EQ(rig.restore(tokens), 1000U);
}

TEST(Restore, TakesTurnsAtTheDiskAndOutlivesItsEntries) {
  Rig rig;
  const Tokens one = text(1, 5000);
  const Tokens two = text(2, 5000);
  rig.run(one);
  rig.run(two);
  rig.flush();
  rig.start();
  test::FakeSequence first(one);
  test::FakeSequence second(two);
  auto reading = rig.cache->for_group(Group::everyone()).begin_restore(one, 0);
  const auto waiting = rig.cache->for_group(Group::everyone()).begin_restore(two, 0);
  EXPECT_EQ(rig.cache->advance(*reading, first, 60).value(), cache::Restore::Progress::loaded);
  EXPECT_EQ(rig.cache->advance(*waiting, second, 60).value(), cache::Restore::Progress::waiting);
  reading.reset();
  EXPECT_EQ(rig.cache->advance(*waiting, second, 60).value(), cache::Restore::Progress::loaded);

  rig.remove({}, {rig.cache->for_group(Group::everyone()).along(two).back()});
  Result<cache::Restore::Progress, cache::Miss> progress;
  while ((progress = rig.cache->advance(*waiting, second, 60))) ASSERT_NE(*progress, cache::Restore::Progress::done);
  EXPECT_EQ(progress.error().reason, cache::Reject::missing);
}

TEST_F(Fault, APassingReadErrorDeletesNothing) {
  const size_t before = rig.disk.calls();
  rig.start();
  rig.restore(tokens);
  const size_t calls = rig.disk.calls() - before;
  size_t misses = 0;
  for (size_t call = 0; call < calls; ++call) {
    rig.disk.fail_call(call);
    rig.start();
    misses += rig.restore(tokens) < 1000 ? 1 : 0;
    rig.disk.stop_failing();
    rig.start();
    ASSERT_EQ(rig.restore(tokens), 1000U) << "call " << call;
  }
  EXPECT_GT(misses, 5U);
}

TEST_F(Fault, AFullOrReadOnlyDiskLeavesTheCacheWorkingInMemory) {
  for (const bool read_only : {true, false}) {
    rig.disk.read_only = read_only;
    rig.disk.volume_bytes = 0;
    rig.start();
    const Tokens longer = text(2, 500, tokens);
    EXPECT_EQ(rig.run(longer), 1000U);
    rig.flush();
    EXPECT_EQ(rig.restore(longer), 1500U);
  }
  rig.disk.volume_bytes = kGiB;
  rig.flush();
  rig.start();
  EXPECT_EQ(rig.restore(text(2, 500, tokens)), 1500U);
}

TEST_F(Fault, WhatTheFirstCacheRemovesIsNoDamageToASecond) {
  store::Store store(rig.options);
  Cache second(store, rig.config);
  second.load();
  ASSERT_EQ(second.for_group(Group::everyone()).match(tokens).position, tokens.size());
  rig.cache->clear();
  second.verify();
  EXPECT_EQ(second.for_group(Group::everyone()).match(tokens).position, 0U);
  EXPECT_EQ(second.stats().rejects, decltype(Stats::rejects)());
  EXPECT_FALSE(second.for_group(Group::everyone()).lost_to_damage(tokens, 0));
}

TEST_F(Fault, ASecondCacheTakesOverWhenTheFirstHasGone) {
  store::Store store(rig.options);
  Cache second(store, rig.config);
  second.load();
  const Tokens longer = text(2, 500, tokens);
  test::FakeSequence sequence(longer);
  Lease lease;
  second.for_group(Group::everyone()).save(longer, Retention::tip, sequence, lease);
  second.flush(Flush::all);
  second.settle();
  EXPECT_EQ(rig.disk.names(".snapshot").size(), 2U);

  rig.run(text(3, 100));
  rig.flush();
  rig.stop();
  ASSERT_TRUE(store.acquire());
  second.load();
  second.flush(Flush::all);
  second.settle();
  EXPECT_EQ(second.for_group(Group::everyone()).match(text(3, 100)).position, 100U);
  EXPECT_EQ(rig.disk.names(".snapshot").size(), 4U);
}

// Each has cut the same opening into segments in its own way.
TEST_F(Fault, ASecondCacheThatTakesOverKeepsTheFirstOnesFiles) {
  store::Store store(rig.options);
  Cache second(store, rig.config);
  second.load();
  const Tokens ours = text(5, 300, text(4, 700));
  const Tokens theirs = text(6, 2000, text(4, 700));
  test::FakeSequence sequence(ours);
  Lease lease;
  second.for_group(Group::everyone()).save(ours, Retention::tip, sequence, lease);
  rig.run(theirs, {{600, Retention::turn}});
  rig.flush();
  rig.stop();
  const std::vector<std::string> files = rig.disk.names("");

  ASSERT_TRUE(store.acquire());
  second.load();
  second.flush(Flush::all);
  second.settle();
  EXPECT_TRUE(std::ranges::includes(rig.disk.names(""), files));
  rig.start();
  EXPECT_EQ(rig.restore(ours), ours.size());
  EXPECT_EQ(rig.restore(theirs), theirs.size());
  EXPECT_EQ(rig.restore(text(7, 10, text(4, 700))), 600U);
}

TEST_F(Fault, AnExceptionInASaveLeavesNoEntryForABranchToFill) {
  struct NoMemory final : Sequence {
    Result<> save_segment(Range /*range*/, std::span<std::byte> /*out*/) override { throw std::bad_alloc(); }
    Result<> save_snapshot(std::span<std::byte> /*out*/) override { throw std::bad_alloc(); }
    Result<> load_segment(Range /*saved*/, Range /*wanted*/, ByteSpan /*bytes*/) override { return {}; }
    Result<> load_snapshot(size_t /*position*/, ByteSpan /*bytes*/) override { return {}; }
  } failing;
  const Tokens struck = text(2, 500, tokens);
  Lease lease;
  EXPECT_THROW(rig.cache->for_group(Group::everyone()).save(struck, Retention::tip, failing, lease), std::bad_alloc);
  EXPECT_EQ(rig.cache->for_group(Group::everyone()).match(struck).common, tokens.size());

  const Tokens branch = text(3, 500, text(2, 100, tokens));
  rig.run(branch);
  rig.run(struck);
  EXPECT_EQ(rig.restore(struck), struck.size());
  EXPECT_EQ(rig.restore(branch), branch.size());
}

// However long a sync takes, a kill must not lose the writes that wait behind it.
TEST_F(Fault, AKillAfterOneSyncLosesNeitherStateNorTheJournal) {
  constexpr uint64_t kJournalFiles = 40;
  Rig killed;
  killed.stop();
  std::promise<void> all_queued;
  rig.disk.before_sync = [&, syncs = 0]() mutable {
    if (++syncs == 1) all_queued.get_future().wait();
    if (syncs == 2) rig.disk.copy_to(killed.disk);
  };
  for (uint64_t i = 0; i < kJournalFiles; ++i) rig.store->write({store::Kind::journal, {0, i}}, Bytes(100));
  const Tokens longer = text(2, 10'000, tokens);
  rig.run(longer);
  rig.cache->flush(Flush::all);
  all_queued.set_value();
  rig.stop();

  for (const bool then_power_cut : {false, true}) {
    killed.stop();
    if (then_power_cut) killed.disk.cut_power(false);
    killed.start();
    EXPECT_EQ(killed.restore(longer), longer.size());
    EXPECT_EQ(killed.store->list({store::Kind::journal}).files.size(), kJournalFiles);
  }
}

TEST(CacheCore, ASaveThatWaitsForTheDiskStopsNoOtherThread) {
  Rig rig(kGiB, least_ram(test::kLayout));
  const Tokens first = text(1, 1000);
  const Tokens second = text(2, 1000);
  rig.run(first);
  std::promise<void> stalled;
  std::promise<void> released;
  rig.disk.before_sync = [&, syncs = 0]() mutable {
    if (++syncs > 1) return;
    stalled.set_value();
    released.get_future().wait();
  };
  // RAM has room for the second only once the first is on disk.
  auto saving = std::async(std::launch::async, [&] { rig.run(second); });
  stalled.get_future().wait();
  auto looking = std::async(std::launch::async, [&] {
    const GroupCache cache = rig.cache->for_group(Group::everyone());
    return std::pair(cache.match(first).position, cache.match(second).position);
  });
  const bool answered = looking.wait_for(std::chrono::minutes(1)) == std::future_status::ready;
  EXPECT_EQ(saving.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  released.set_value();
  saving.get();
  EXPECT_TRUE(answered);
  EXPECT_EQ(looking.get(), std::pair(first.size(), size_t{0}));
  EXPECT_EQ(rig.restore(second), second.size());
  rig.stop();
}

// Turns with a fork, replacement, eviction and a restart. Returns the prompts, after each of which it flushed.
std::vector<Tokens> work(Rig& rig) {
  std::vector<Tokens> prompts = {text(1, 1200)};
  for (int turn = 2; turn <= 6; ++turn) prompts.push_back(text(turn, 100, prompts.back()));
  prompts.push_back(text(7, 300, text(1, 700)));
  for (int topic = 8; topic <= 10; ++topic) prompts.push_back(text(topic, 1000));
  for (const Tokens& prompt : prompts) {
    rig.run(prompt);
    rig.restore(prompt);
    rig.flush();
    if (&prompt == &prompts[3]) rig.start();
  }
  return prompts;
}

class EachCall : public testing::TestWithParam<std::tuple<bool, bool>> {};

// As LevelDB's fault injection: every call fails in turn, alone or with all after it, and then the power goes.
TEST_P(EachCall, FailsInTurnAndNoRestoreIsWrong) {
  const auto [and_after, keep_names] = GetParam();
  constexpr uint64_t kCapacity = 220'000;
  Rig clean(kCapacity);
  work(clean);
  ASSERT_GT(clean.cache->stats().evictions, 0U);
  size_t recovered = 0;
  for (size_t call = 0; call < clean.disk.calls(); ++call) {
    SCOPED_TRACE(call);
    Rig rig(kCapacity);
    rig.disk.fail_call(call, and_after);
    const std::vector<Tokens> prompts = work(rig);
    rig.stop();
    rig.disk.cut_power(keep_names);
    rig.disk.stop_failing();
    rig.start();
    for (const Tokens& prompt : prompts) recovered += rig.restore(prompt);
    EXPECT_EQ(rig.rejects(Reject::damaged), 0U);
    EXPECT_TRUE(rig.disk.names(".partial").empty());
    EXPECT_LE(rig.disk.peak_bytes(), kCapacity);

    rig.run(prompts[5]);
    rig.flush();
    rig.start();
    ASSERT_EQ(rig.restore(prompts[5]), prompts[5].size());
  }
  EXPECT_GT(recovered, 0U);
}

INSTANTIATE_TEST_SUITE_P(Power, EachCall, testing::Combine(testing::Bool(), testing::Bool()));

}  // namespace
}  // namespace hearth::cache
