#pragma once

#include <gtest/gtest.h>

#include <numeric>

#include "cache/cache.h"
#include "support/memory_file_system.h"
#include "support/whole_restore.h"

namespace hearth::test {

// A snapshot weighs as much as 1,000 tokens of KV.
inline constexpr StateLayout kLayout{.segment_overhead = 8, .token_bytes = 16, .snapshot_bytes = 16'000};

// State that is a function of the whole prefix, like a model's, so that any wrong restore fails the test.
class FakeSequence final : public Sequence {
 public:
  explicit FakeSequence(TokenSpan tokens, size_t resident = 0) : loaded_(resident) {
    uint64_t sum = 0;
    for (const Token token : tokens) sums_.push_back(sum = sum * 1'000'003 + token + 1);
  }

  Result<> save_segment(Range range, std::span<std::byte> out) override {
    std::ranges::fill(out, std::byte{});
    for (size_t i = 0; i < range.size(); ++i) std::memcpy(&out[kLayout.segment_bytes(i)], &sums_[range.begin + i], 8);
    return {};
  }

  Result<> save_snapshot(std::span<std::byte> out) override {
    std::ranges::fill(out, std::byte{});
    std::memcpy(out.data(), &sums_.back(), 8);
    return {};
  }

  Result<> load_segment(Range saved, Range wanted, ByteSpan bytes) override {
    EXPECT_EQ(wanted.begin, loaded_);
    EXPECT_EQ(bytes.size(), kLayout.segment_bytes(saved.size()));
    for (; loaded_ < wanted.end; ++loaded_) {
      if (std::memcmp(&bytes[kLayout.segment_bytes(loaded_ - saved.begin)], &sums_[loaded_], 8) != 0) {
        ADD_FAILURE() << "wrong KV at " << loaded_;
      }
    }
    return {};
  }

  Result<> load_snapshot(size_t position, ByteSpan bytes) override {
    EXPECT_EQ(position, loaded_);
    EXPECT_EQ(ByteReader(bytes).get<uint64_t>(), sums_.at(position - 1));
    return {};
  }

 private:
  std::vector<uint64_t> sums_;
  size_t loaded_;
};

// `prefix`, then `count` tokens that no other `topic` has.
inline Tokens text(int topic, size_t count, Tokens prefix = {}) {
  prefix.resize(prefix.size() + count);
  std::iota(prefix.end() - count, prefix.end(), topic * 100'000);
  return prefix;
}

// A cache on a disk in memory, driven as the scheduler would drive it.
struct Rig {
  explicit Rig(uint64_t disk_bytes = kGiB, uint64_t ram_bytes = kGiB) : config{{1, 1}, kLayout, ram_bytes} {
    options.capacity = disk_bytes;
    start();
  }

  // Drops whatever was not flushed.
  void stop() {
    cache.reset();
    store.reset();
  }

  void start() {
    stop();
    cache.emplace(store.emplace(options), config).load();
  }

  void flush() {
    cache->flush(cache::Flush::all);
    cache->settle();
  }

  // Restores the longest good prefix, and returns its length.
  size_t restore(TokenSpan tokens) {
    for (size_t limit = tokens.size();;) {
      const size_t position = cache->for_group(Group::everyone()).match(tokens.first(limit)).position;
      if (position == 0) return 0;
      FakeSequence sequence(tokens.first(position));
      const auto tier = restore_whole(*cache, tokens.first(position), 0, sequence);
      if (tier) return position;
      limit = tier.error().good;
    }
  }

  // A request with a snapshot at each of its marks and at its end. Returns how much was cached.
  size_t run(const Tokens& tokens, std::vector<Mark> marks = {}, const Owner& owner = {}) {
    disk.now += 5;
    const size_t cached = restore(tokens);
    cache->for_group(Group::everyone()).promote(tokens, marks);
    cache::Lease lease = cache->for_group(Group::everyone()).begin(tokens, cached);
    lease.owner = owner;
    marks.push_back({tokens.size(), Retention::tip});
    for (const Mark& mark : cache::plan(marks, cached)) {
      const TokenSpan prefix = TokenSpan(tokens).first(mark.position);
      FakeSequence sequence(prefix);
      cache->for_group(Group::everyone()).save(prefix, mark.retention, sequence, lease);
      EXPECT_LE(cache->stats().ram_bytes + cache::restore_buffer_bytes(kLayout), config.ram_bytes);
    }
    return cached;
  }

  // Deletes conversations, and raw prompts by their last snapshots. Returns what others have lost by that.
  std::vector<LostState> remove(const std::unordered_set<Hash>& deleted, std::unordered_set<Hash> raw = {},
                                const Tokens& their_tokens = {}) {
    claims.deleted.insert(deleted.begin(), deleted.end());
    cache->set_claims([&] { return claims; });
    std::vector<LostState> lost;
    cache->remove_deleted(
        {.now = disk.now,
         .raw = std::move(raw),
         .lives = [&](const Hash& id) { return id.high == 0 && id.low > 0 && !claims.deleted.contains(id); },
         .were_deleted = [&](TokenSpan tokens) { return std::ranges::count(their_tokens, tokens.back()) > 0; },
         .loses = [&](LostState state) { lost.push_back(std::move(state)); }});
    cache->settle();
    return lost;
  }

  uint64_t rejects(cache::Reject reason) { return cache->stats().rejects[static_cast<size_t>(reason)]; }

  MemoryFileSystem disk;
  store::Options options = options_on(disk);
  cache::Config config;
  Claims claims;
  std::optional<store::Store> store;
  std::optional<cache::Cache> cache;
};

}  // namespace hearth::test
