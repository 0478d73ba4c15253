// The journals of earlier releases, in tests/fixtures, become today's entries whenever their migration is cut short.
#include <gmock/gmock.h>

#include <fstream>

#include "base/log.h"
#include "chat/journal/history.h"
#include "chat/journal/journal.h"
#include "chat/journal/search.h"
#include "shared/manifest.h"
#include "support/memory_file_system.h"

namespace hearth::chat {
namespace {

using test::MemoryFileSystem;

const std::filesystem::path kFixtures = HEARTH_FIXTURES;

Bytes read(const std::filesystem::path& file) {
  Bytes bytes(std::filesystem::file_size(file));
  std::ifstream(file, std::ios::binary).read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
  return bytes;
}

// The entries on a disk, without their sequence numbers. A file of an earlier format is empty.
using Entries = std::map<std::string, Bytes>;

Entries entries_on(MemoryFileSystem& disk) {
  Entries entries;
  for (const std::string& name : disk.names(".journal")) {
    const ByteSpan entry = ByteSpan(disk.bytes_of(name)).subspan(store::kHeaderBytes + sizeof(uint64_t));
    entries[name] = is_entry(entry) ? Bytes(entry.begin(), entry.end()) : Bytes();
  }
  return entries;
}

// Returns the journal's size.
uint64_t start_and_stop(MemoryFileSystem& disk, uint64_t capacity = kGiB) {
  store::Options options = test::options_on(disk);
  options.capacity = capacity;
  store::Store store(options);
  Journal journal(store, kMiB);
  journal.load();
  return journal.bytes();
}

class Migration : public testing::TestWithParam<const char*> {
 protected:
  static void copy_fixture_to(MemoryFileSystem& disk) {
    for (const auto& file : std::filesystem::directory_iterator(kFixtures / GetParam() / "hearth-store")) {
      if (file.path().extension() != ".journal") continue;
      const Bytes bytes = read(file);
      const ByteSpan whole = bytes;
      ASSERT_TRUE(disk.write(file.path(), {&whole, 1}) && disk.sync(file.path()));
    }
    ASSERT_TRUE(disk.sync("folder"));
  }

  void SetUp() override {
    copy_fixture_to(clean);
    const size_t before = clean.calls();
    bytes = start_and_stop(clean);
    calls = clean.calls() - before;
    migrated = entries_on(clean);
  }

  MemoryFileSystem clean;
  uint64_t bytes = 0;
  size_t calls = 0;
  Entries migrated;
};

TEST_P(Migration, LeavesOnlyTodaysFilesAndHappensOnce) {
  MemoryFileSystem old;
  copy_fixture_to(old);
  ASSERT_THAT(entries_on(old), testing::Each(testing::Pair(testing::_, testing::IsEmpty())));
  EXPECT_EQ(migrated.size(), entries_on(old).size());
  EXPECT_THAT(migrated, testing::Each(testing::Pair(testing::_, testing::Not(testing::IsEmpty()))));

  store::Store store(test::options_on(clean));
  Journal journal(store, kMiB);
  journal.load();
  store.drain();
  EXPECT_EQ(journal.bytes(), bytes);
  EXPECT_EQ(store.usage().bytes_written, 0U);
}

// A disk whose calls all fail from one on is left as a kill at that call leaves it.
TEST_P(Migration, SurvivesAKillOrAPowerCutAtAnyCall) {
  log::set_level(log::Level::error);
  for (size_t call = 0; call < calls; ++call) {
    for (const std::optional<bool> keep_names : {std::optional<bool>(), {true}, {false}}) {
      MemoryFileSystem disk;
      copy_fixture_to(disk);
      disk.fail_call(call, true);
      start_and_stop(disk);
      if (keep_names) disk.cut_power(*keep_names);
      disk.stop_failing();
      ASSERT_EQ(start_and_stop(disk), bytes) << call;
      ASSERT_TRUE(entries_on(disk) == migrated) << call;
    }
  }
}

TEST_P(Migration, LosesNothingWhereTheStoreCannotBeWritten) {
  log::set_level(log::Level::error);
  MemoryFileSystem disk;
  copy_fixture_to(disk);
  const Entries old = entries_on(disk);
  EXPECT_EQ(start_and_stop(disk, 1), bytes);
  disk.read_only = true;
  EXPECT_EQ(start_and_stop(disk), bytes);
  EXPECT_TRUE(entries_on(disk) == old);
}

INSTANTIATE_TEST_SUITE_P(Version1, Migration,
                         testing::Values("store-v1", "store-v1-owners", "store-v1-inputs", "store-v1-notes"));

class BucketFixture : public testing::TestWithParam<const char*> {};

TEST_P(BucketFixture, ItsManifestsGiveTheirConversationOnce) {
  store::Store no_disk({.capacity = 0});
  Journal journal(no_disk, kMiB);
  size_t news = 0;
  for (const auto& file : std::filesystem::directory_iterator(kFixtures / GetParam() / "v1/manifests")) {
    const auto manifest = shared::Manifest::decode("v1/manifests/" + file.path().filename().string(), read(file));
    ASSERT_TRUE(manifest);
    news += journal.unpack(manifest->journal) ? 1 : 0;
  }
  EXPECT_EQ(news, 1U);
  const std::vector<StoredConversation> found = group_threads(journal.threads(PersonId::anyone()));
  ASSERT_EQ(found.size(), 1U);
  EXPECT_TRUE(WordSearch("hearth").find_in(found[0]));
  const Exchanges exchanges = journal.exchanges(By::conversation, found[0].id);
  ASSERT_EQ(exchanges.size(), 1U);
  const std::vector<Message> asked = {{Role::user, "Where is the hearth?"}};
  EXPECT_EQ(exchanges[0]->history, History::of(asked).keys.back());
  EXPECT_FALSE(exchanges[0]->reply.value().sampled().empty());
}

INSTANTIATE_TEST_SUITE_P(Version1, BucketFixture, testing::Values("shared-v1", "shared-v1-entries"));

}  // namespace
}  // namespace hearth::chat
