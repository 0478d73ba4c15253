#include "store/store.h"

#include <gtest/gtest.h>

#include <fstream>

#include "store/file_hash.h"
#include "support/memory_file_system.h"
#include "support/temp_dir.h"

namespace hearth::store {
namespace {

namespace fs = std::filesystem;
using test::MemoryFileSystem;
using test::options_on;

Name name(uint64_t number) { return {Kind::segment, {0, number}}; }

bool put(Store& store, uint64_t number, size_t size = 100) {
  auto payload = std::make_shared<Buffer>(size);
  std::ranges::fill(payload->span(), static_cast<std::byte>(number));
  return store.write(name(number), ByteWriter().put(number).bytes(), payload).get();
}

bool reads_back(Store& store, uint64_t number, size_t size = 100) {
  Bytes out(size);
  return store.read(name(number), out) && out == Bytes(size, static_cast<std::byte>(number));
}

TEST(Store, ABacklogIsMadeDurableWithAFewSyncsAtAStop) {
  constexpr uint64_t kFiles = 1000;
  MemoryFileSystem disk;
  std::optional<Store> store(options_on(disk));
  std::promise<void> all_queued;
  size_t syncs = 0;
  disk.before_sync = [&] {
    if (++syncs == 1) all_queued.get_future().wait();
    // The stop may not have begun yet.
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  };
  for (uint64_t number = 0; number < kFiles; ++number) store->write(name(number), Bytes(8));
  all_queued.set_value();
  store.reset();
  EXPECT_LT(syncs, kFiles / 4);
  disk.cut_power(false);
  EXPECT_EQ(store.emplace(options_on(disk)).list({Kind::segment}).files.size(), kFiles);
}

TEST(Store, AWriteThatWasReportedSurvivesAPowerCut) {
  for (const bool keep_names : {false, true}) {
    MemoryFileSystem disk;
    ASSERT_TRUE(put(*std::make_unique<Store>(options_on(disk)), 7));
    disk.cut_power(keep_names);
    Store store(options_on(disk));
    const Listing listing = store.list({Kind::segment});
    ASSERT_EQ(listing.files.size(), 1U);
    EXPECT_EQ(listing.files[0].label, ByteWriter().put(uint64_t{7}).bytes());
    EXPECT_TRUE(reads_back(store, 7));
  }
}

TEST(Store, EveryFlippedByteAndEveryTruncationShows) {
  MemoryFileSystem disk;
  Store store(options_on(disk));
  ASSERT_TRUE(put(store, 1));
  Bytes& file = disk.bytes_of(name(1).file_name());
  const Bytes good = file;
  Bytes out(100);
  for (size_t i = 0; i < good.size(); ++i) {
    file = good;
    file[i] ^= std::byte{1};
    EXPECT_EQ(store.read(name(1), out), tl::unexpected(Fault::damaged)) << "flipped at " << i;
    file.resize(i);
    EXPECT_EQ(store.read(name(1), out), tl::unexpected(Fault::damaged)) << "cut at " << i;
  }
}

TEST(Store, AFileUnderAnotherNameIsDamaged) {
  MemoryFileSystem disk;
  Store store(options_on(disk));
  ASSERT_TRUE(put(store, 1) && put(store, 2));
  disk.bytes_of(name(1).file_name()) = disk.bytes_of(name(2).file_name());
  EXPECT_EQ(store.list({Kind::segment}).damaged, 1U);
  EXPECT_EQ(store.list({Kind::segment}).damaged, 0U);
  EXPECT_EQ(disk.names(".damaged").size(), 1U);
}

TEST(Store, AFileOfALaterVersionIsLeftAlone) {
  MemoryFileSystem disk;
  ASSERT_TRUE(put(*std::make_unique<Store>(options_on(disk)), 1));
  Bytes& file = disk.bytes_of(name(1).file_name());
  file[8] = std::byte{version_of(Kind::segment) + 1};
  const ByteSpan bytes = file;
  const Hash sum = Hasher().add(name(1).file_name()).update(bytes.first(56)).update(bytes.subspan(72, 8)).digest();
  std::memcpy(&file[56], &sum, sizeof sum);

  Store store(options_on(disk));
  const Listing listing = store.list({Kind::segment});
  store.drain();
  EXPECT_TRUE(listing.files.empty());
  EXPECT_FALSE(listing.complete);
  EXPECT_EQ(disk.names(".segment").size(), 1U);
}

TEST(Store, RefusesToPassItsCapacityOrTheFloorOfFreeSpace) {
  for (const bool by_floor : {false, true}) {
    MemoryFileSystem disk;
    Options options = options_on(disk);
    (by_floor ? options.min_free : options.capacity) = by_floor ? disk.volume_bytes - 10'000 : 10'000;
    Store store(options);
    EXPECT_TRUE(put(store, 1, 5000));
    EXPECT_FALSE(put(store, 2, 5000));
    EXPECT_LE(disk.peak_bytes(), 10'000U);
  }
}

TEST(Store, RestsAfterAFailureAndThenTriesAgain) {
  MemoryFileSystem disk;
  Store store(options_on(disk));
  disk.fail_call(1);
  EXPECT_FALSE(put(store, 1));
  EXPECT_FALSE(put(store, 2));
  EXPECT_TRUE(disk.names(".partial").empty());
  disk.now += kMinute;
  EXPECT_TRUE(put(store, 2));
}

TEST(Store, ALargeOneFindsADeletedFileInTheBackground) {
  MemoryFileSystem disk;
  Store store(options_on(disk));
  for (uint64_t number = 0; number < 2100; ++number) store.write(name(number), {});
  store.drain();
  ASSERT_TRUE(disk.remove(store.folder() / name(7).file_name()));
  EXPECT_FALSE(store.refresh());
  store.drain();
  EXPECT_TRUE(store.refresh());
  EXPECT_EQ(store.list({Kind::segment}).files.size(), 2099U);
}

TEST(Store, ASecondOneReadsButChangesNothing) {
  const test::TempDir dir;
  auto first = std::make_unique<Store>(Options{.cache_dir = dir.path(), .min_free = 0});
  ASSERT_TRUE(put(*first, 1));
  Store second({.cache_dir = dir.path(), .min_free = 0});
  second.clear();
  EXPECT_FALSE(put(second, 2));
  EXPECT_TRUE(reads_back(second, 1));
  first.reset();
  ASSERT_TRUE(second.acquire());
  EXPECT_TRUE(put(second, 2));
}

TEST(Store, IsPrivateTaggedAndRemovesOnlyItsOwnFiles) {
  const test::TempDir dir;
  Store store({.cache_dir = dir.path(), .min_free = 0});
  ASSERT_TRUE(put(store, 1));
  const auto others = fs::perms::group_all | fs::perms::others_all;
  EXPECT_EQ(fs::status(store.folder()).permissions() & others, fs::perms::none);
  EXPECT_EQ(fs::status(store.folder() / name(1).file_name()).permissions() & others, fs::perms::none);
  std::string signature;
  std::getline(std::ifstream(store.folder() / "CACHEDIR.TAG"), signature);
  EXPECT_EQ(signature, "Signature: 8a477f597d28d172789f06886806bc55");

  const std::string foreign[] = {"notes.segment", "draft.partial", name(2).file_name() + ".bak"};
  for (const std::string& file : foreign) std::ofstream(store.folder() / file) << "mine";
  store.clear();
  store.drain();
  EXPECT_FALSE(fs::exists(store.folder() / name(1).file_name()));
  for (const std::string& file : foreign) EXPECT_TRUE(fs::exists(store.folder() / file)) << file;
}

TEST(FileHash, SeesAChangeThatKeepsTheSizeAndTheModificationTime) {
  const test::TempDir dir;
  const Path files[] = {dir.path() / "weights"};
  std::ofstream(files[0]) << "first";
  const auto modified = fs::last_write_time(files[0]);
  std::this_thread::sleep_for(std::chrono::seconds(3));
  Store store({.cache_dir = dir.path(), .min_free = 0});
  const Hash before = hash_files(files, store).value();
  EXPECT_EQ(store.list({Kind::weights}).files.size(), 1U);
  EXPECT_EQ(hash_files(files, store).value(), before);

  std::ofstream(files[0]) << "other";
  fs::last_write_time(files[0], modified);
  EXPECT_NE(hash_files(files, store).value(), before);
}

}  // namespace
}  // namespace hearth::store
