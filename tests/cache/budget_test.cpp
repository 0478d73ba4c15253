#include "cache/rig.h"

namespace hearth::cache {
namespace {

using test::Rig;
using test::text;

// A system text, then turns of 300 tokens, each starting with a user message.
struct Chat {
  void turn(Rig& rig) {
    marks.push_back({tokens.size(), Retention::turn});
    tokens = text(topic + static_cast<int>(marks.size()), 300, tokens);
    rig.run(tokens, marks);
    rig.flush();
  }

  int topic;
  Tokens tokens = text(0, 1500);
  std::vector<Mark> marks = {{1500, Retention::shared}};
};

TEST(Budget, ClearingLeavesOnlyWhatIsPinned) {
  Rig rig;
  Chat held{1000};
  held.turn(rig);
  rig.run(text(7, 3000));
  rig.flush();
  Lease lease = rig.cache->for_group(Group::everyone()).begin(held.tokens, held.tokens.size());
  rig.cache->clear();
  EXPECT_EQ(rig.cache->stats().snapshots, 1U);
  EXPECT_EQ(rig.restore(held.tokens), held.tokens.size());

  lease = {};
  rig.cache->clear();
  EXPECT_EQ(rig.store->usage().bytes, 0U);
}

TEST(Budget, YesterdaysSharedPrefixOutlastsTodaysOneOffWork) {
  Rig rig(500'000, least_ram(test::kLayout));
  const Tokens system = text(1, 3000);
  for (int i = 0; i < 3; ++i) rig.run(text(10 + i, 100, system), {{system.size(), Retention::shared}});
  rig.flush();
  rig.disk.now += 16 * kHour;
  for (int i = 0; i < 30; ++i) {
    rig.run(text(100 + i, 6000));
    rig.flush();
  }
  EXPECT_GT(rig.cache->stats().evictions, 0U);
  EXPECT_EQ(rig.restore(system), system.size());
}

TEST(Budget, OneOffWorkEvictsNeitherALiveConversationNorASharedPrefix) {
  // On disk, on disk across restarts, and with no disk at all.
  for (const auto& [disk, restarts] : {std::pair<uint64_t, bool>{500'000, false}, {500'000, true}, {0, false}}) {
    Rig rig(disk, least_ram(test::kLayout) + (disk == 0 ? 500'000 : 0));
    Chat live{1000};
    for (int i = 0; i < 3; ++i) live.turn(rig);
    const Tokens other_system = text(1, 1500);
    for (int i = 0; i < 3; ++i) rig.run(text(10 + i, 100, other_system), {{1500, Retention::shared}});

    for (int i = 0; i < 60; ++i) {
      rig.run(text(100 + i, i % 2 == 0 ? 200 : 6000));
      rig.flush();
      if (restarts && i % 20 == 0) rig.start();
    }
    EXPECT_GT(rig.cache->stats().evictions, 10U);
    EXPECT_EQ(rig.restore(live.tokens), live.tokens.size()) << disk << restarts;
    EXPECT_EQ(rig.restore(text(99, 100, other_system)), 1500U) << disk << restarts;
    EXPECT_LE(rig.disk.peak_bytes(), disk);
  }
}

TEST(Budget, ASmallOrNearlyFullDiskEvictsNothingFromRam) {
  for (const bool nearly_full : {false, true}) {
    Rig rig(nearly_full ? kGiB : 150'000);
    if (nearly_full) rig.disk.volume_bytes = 150'000;
    std::vector<Chat> chats;
    for (int topic = 1; topic <= 8; ++topic) {
      Chat& chat = chats.emplace_back(Chat{topic * 1000});
      for (int i = 0; i < 2; ++i) chat.turn(rig);
    }
    for (const Chat& chat : chats) EXPECT_EQ(rig.restore(chat.tokens), chat.tokens.size()) << nearly_full;

    // What is left in RAM does not take turns on the disk.
    rig.flush();
    const uint64_t written = rig.store->usage().bytes_written;
    for (int i = 0; i < 3; ++i) rig.flush();
    EXPECT_EQ(rig.store->usage().bytes_written, written);
    rig.start();
    EXPECT_EQ(rig.restore(chats.back().tokens), chats.back().tokens.size()) << nearly_full;
  }
}

TEST(Budget, AConversationThatIsTooLargeEvictsNothing) {
  Rig rig(200'000);
  rig.run(text(1, 500));
  rig.flush();
  rig.run(text(2, 20'000));
  rig.flush();
  rig.start();
  EXPECT_EQ(rig.restore(text(1, 500)), 500U);
}

TEST(Budget, ANewConversationGetsInOnceTheOldOnesHaveGoneCold) {
  Rig rig(300'000);
  for (int topic = 1; topic <= 6; ++topic) {
    Chat old{topic * 1000};
    for (int i = 0; i < 4; ++i) old.turn(rig);
  }
  rig.disk.now += 2 * kDay;
  rig.run(text(7, 5000));
  rig.flush();
  rig.start();
  EXPECT_EQ(rig.restore(text(7, 5000)), 5000U);
}

TEST(Budget, ManyConversationsAndOneLargerThanTheRamTierAllComeBack) {
  Rig rig(kGiB, least_ram(test::kLayout) + 50'000);
  const auto size = [](int topic) -> size_t { return topic == 100 ? 40'000 : 100; };
  for (int topic = 0; topic < 200; ++topic) rig.run(text(topic, size(topic)));
  for (int topic = 0; topic < 200; ++topic) EXPECT_EQ(rig.restore(text(topic, size(topic))), size(topic));
}

TEST(Budget, PastTurnsKeepASnapshotUntilRoomIsShortAndThenThinOutFromTheStart) {
  for (const uint64_t disk : {kGiB, uint64_t{600'000}}) {
    Rig rig(disk);
    Chat chat{1000};
    for (int i = 0; i < 40; ++i) chat.turn(rig);
    // RAM has room for them all, so look at the disk alone.
    rig.start();
    const auto kept = [&](size_t first, size_t count) {
      return std::ranges::count_if(std::span(chat.marks).subspan(first, count), [&](const Mark& mark) {
        return rig.cache->for_group(Group::everyone()).match(TokenSpan(chat.tokens).first(mark.position)).position ==
               mark.position;
      });
    };
    EXPECT_EQ(rig.restore(chat.tokens), chat.tokens.size());
    if (disk == kGiB) {
      EXPECT_EQ(kept(1, 40), 40);
    } else {
      EXPECT_GT(kept(2, 19), 0);
      EXPECT_LT(kept(2, 19), kept(22, 19));
    }
  }
}

TEST(Budget, AToolLoopWritesTheSameEachTurnAndFreesWhatItReplaces) {
  Rig rig;
  Tokens tokens;
  std::vector<uint64_t> written = {0};
  for (int turn = 1; turn <= 50; ++turn) {
    rig.run(tokens = text(turn, 300, tokens));
    rig.flush();
    written.push_back(rig.store->usage().bytes_written);
  }
  EXPECT_EQ(written[50] - written[49], written[5] - written[4]);
  EXPECT_EQ(rig.disk.names(".snapshot").size(), 4U);
}

TEST(Budget, ASnapshotOnDiskStaysUntilItsReplacementIsThere) {
  Rig rig;
  Tokens tokens = text(0, 3000);
  rig.run(tokens);
  rig.flush();
  for (int turn = 1; turn <= 10; ++turn) rig.run(tokens = text(turn, 300, tokens));
  rig.start();
  EXPECT_EQ(rig.restore(tokens), 3000U);
}

TEST(Budget, ASmallerCapacityIsMetAtStartUp) {
  Rig rig;
  for (int topic = 0; topic < 100; ++topic) rig.run(text(topic, 500));
  rig.flush();
  rig.options.capacity = 100'000;
  rig.start();
  EXPECT_LE(rig.store->usage().bytes, 100'000U);
  EXPECT_EQ(rig.restore(text(99, 500)), 500U);
}

TEST(Budget, OnlyUnusedEntriesExpire) {
  Rig rig;
  Chat used{1000};
  for (int i = 0; i < 3; ++i) used.turn(rig);
  rig.run(text(2, 500));
  rig.flush();
  rig.disk.now += 20 * kDay;
  rig.run(used.tokens);
  rig.disk.now += 20 * kDay;
  rig.start();
  EXPECT_EQ(rig.restore(text(2, 500)), 0U);
  EXPECT_EQ(rig.restore(used.tokens), used.tokens.size());
  EXPECT_EQ(rig.restore(TokenSpan(used.tokens).first(1900)), 1800U);
}

}  // namespace
}  // namespace hearth::cache
