// A store under a key.
#include <gtest/gtest.h>

#include "store/sealing.h"
#include "support/memory_file_system.h"

namespace hearth::store {
namespace {

class Sealed : public testing::Test {
 protected:
  Sealed() { options.seal = std::make_shared<io::Seal>(io::Seal::Key{1}); }

  static std::shared_ptr<Buffer> counting(size_t size) {
    auto payload = std::make_shared<Buffer>(size);
    for (size_t i = 0; i < size; ++i) payload->span()[i] = static_cast<std::byte>(i % 251);
    return payload;
  }
  static Name name_for(size_t number) { return {Kind::segment, {7, number}}; }
  static bool reads_back(Store& store, const Name& name, size_t size) {
    Buffer out(size);
    return store.read(name, out.span()) && std::ranges::equal(out.span(), counting(size)->span());
  }

  test::MemoryFileSystem disk;
  Options options = test::options_on(disk);
};

TEST_F(Sealed, FilesOfEverySizeComeBackAndShowNothing) {
  const size_t full = io::kChunkBytes - kHeaderBytes;
  const std::vector<size_t> sizes = {0, 1, full - 1, full, full + 1, full + 32 * io::kChunkBytes, 5 * kMiB};
  for (const size_t size : sizes) ASSERT_TRUE(Store(options).write(name_for(size), {}, counting(size)).get());
  Store store(options);
  EXPECT_EQ(store.list({Kind::segment}).files.size(), sizes.size());
  for (const size_t size : sizes) EXPECT_TRUE(reads_back(store, name_for(size), size)) << size;
  for (const std::string& name : disk.names(options.seal->suffix())) {
    EXPECT_FALSE(name.starts_with("0000"));
    EXPECT_TRUE(std::ranges::search(disk.bytes_of(name), counting(16)->span()).empty());
  }
}

TEST_F(Sealed, AnyChangeIsDamage) {
  constexpr size_t kSize = 3 * io::kChunkBytes;
  Store store(options);
  store.write(name_for(1), {}, counting(kSize));
  store.write(name_for(2), {}, counting(kSize)).wait();
  const auto bytes_of = [&](size_t number) -> Bytes& {
    return disk.bytes_of(options.seal->hide(name_for(number).file_name()) + options.seal->suffix());
  };
  Bytes good = bytes_of(1);
  std::vector<Bytes> altered = {bytes_of(2),
                                good,
                                Bytes(good.begin(), good.end() - 1),
                                {},
                                Bytes(good.begin(), good.begin() + io::kSaltBytes + 3 * io::kSealedChunkBytes)};
  const auto second = altered[1].begin() + io::kSaltBytes + io::kSealedChunkBytes;
  std::swap_ranges(second, second + io::kSealedChunkBytes, second + io::kSealedChunkBytes);
  for (const size_t at : {size_t{0}, io::kSaltBytes, kSize / 2, good.size() - 1})
    altered.emplace_back(good)[at] ^= std::byte{1};
  Buffer out(kSize);
  for (const Bytes& bytes : altered) {
    bytes_of(1) = bytes;
    EXPECT_EQ(store.read(name_for(1), out.span()), tl::unexpected(Fault::damaged));
  }
  bytes_of(1) = std::move(good);
  EXPECT_TRUE(reads_back(store, name_for(1), kSize));
}

TEST_F(Sealed, AStreamComesBackHoweverItIsCut) {
  for (const size_t size : {size_t{0}, io::kChunkBytes, 2 * io::kChunkBytes + 5}) {
    const auto plain = counting(size);
    io::Sealer sealer(*options.seal, "name", size, [&](uint64_t offset, std::span<std::byte> out) {
      std::ranges::copy(plain->span().subspan(offset, out.size()), out.begin());
      return true;
    });
    Bytes back;
    io::Unsealer unsealer(*options.seal, "name", [&](uint64_t offset, ByteSpan bytes) {
      back.resize(offset);
      back.insert(back.end(), bytes.begin(), bytes.end());
      return true;
    });
    // Each pass starts again, as a retried transfer does.
    for (const size_t step : {13, 70'000}) {
      for (uint64_t offset = 0; offset < io::sealed_size(size); offset += step) {
        Bytes piece(std::min<uint64_t>(step, io::sealed_size(size) - offset));
        ASSERT_TRUE(sealer.read(offset, piece) && unsealer.take(offset, piece));
      }
    }
    EXPECT_TRUE(unsealer.finish() && std::ranges::equal(back, plain->span()));
    EXPECT_EQ(io::plain_size(io::sealed_size(size)), size);
  }
}

TEST_F(Sealed, SealingSurvivesAPowerCutAtEveryCall) {
  for (size_t call = 0;; ++call) {
    disk.wipe();
    for (size_t number = 0; number < 3; ++number)
      Store(test::options_on(disk)).write(name_for(number), {}, counting(100));
    ASSERT_FALSE(check_seal(options));
    disk.fail_call(call, true);
    const bool done = seal_store(options).has_value();
    disk.stop_failing();
    disk.cut_power(call % 2 == 0);
    ASSERT_TRUE(done || seal_store(options)) << call;
    ASSERT_TRUE(check_seal(options));
    ASSERT_FALSE(check_seal(test::options_on(disk)));
    Store store(options);
    for (size_t number = 0; number < 3; ++number) ASSERT_TRUE(reads_back(store, name_for(number), 100)) << call;
    if (done) break;
  }
}

}  // namespace
}  // namespace hearth::store
