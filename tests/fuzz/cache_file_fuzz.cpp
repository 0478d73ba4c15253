// Reads the input as changes to the files of a small store, which is then opened and used. A changed label gets a
// sound frame, since no fuzzer would find its checksum.
#include "base/check.h"
#include "base/log.h"
#include "cache/cache.h"
#include "chat/journal/journal.h"
#include "chat/journal/search.h"
#include "support/memory_file_system.h"
#include "support/whole_restore.h"

namespace hearth {
namespace {

constexpr StateLayout kLayout{.segment_overhead = 8, .token_bytes = 1, .snapshot_bytes = 8};
const cache::Config kConfig{{1, 1}, kLayout, kMiB};
const Tokens kTokens = {1, 2, 3, 4, 5, 6, 7, 8};
const Tokens kBranch = {1, 2, 9, 9};

// Every saved byte is the position that its piece ends at.
class CountingSequence final : public Sequence {
 public:
  explicit CountingSequence(size_t length) : length_(length) {}

  Result<> save_segment(Range range, std::span<std::byte> out) override { return fill(range.end, out); }
  Result<> save_snapshot(std::span<std::byte> out) override { return fill(length_, out); }
  Result<> load_segment(Range saved, Range /*wanted*/, ByteSpan bytes) override { return check(saved.end, bytes); }
  Result<> load_snapshot(size_t position, ByteSpan bytes) override { return check(position, bytes); }

 private:
  static Result<> fill(size_t end, std::span<std::byte> out) {
    std::ranges::fill(out, static_cast<std::byte>(end));
    return {};
  }

  static Result<> check(size_t end, ByteSpan bytes) {
    HEARTH_CHECK(std::ranges::count(bytes, static_cast<std::byte>(end)) == std::ssize(bytes));
    return {};
  }

  size_t length_;
};

void fill_store(test::MemoryFileSystem& disk) {
  store::Store store(test::options_on(disk));
  cache::Cache cache(store, kConfig);
  for (const TokenSpan tokens : {TokenSpan(kTokens).first(4), TokenSpan(kTokens), TokenSpan(kBranch)}) {
    CountingSequence sequence(tokens.size());
    cache::Lease lease;
    cache.for_group(Group::everyone()).save(tokens, Retention::turn, sequence, lease);
  }
  cache.flush(cache::Flush::all);
  cache.settle();
  chat::Journal journal(store, kMiB);
  journal.add(chat::Tombstone{{2, 2}});
  journal.add(
      chat::Share{.conversation = {1, 1}, .snapshot = cache.for_group(Group::everyone()).along(kTokens).back()});
  journal.add(chat::Rewarm{{1, 1}, {.tokens = kTokens, .marks = {{4, Retention::turn}}}});
  journal.add(
      chat::Exchange{.id = {1, 1},
                     .conversation = {1, 1},
                     .turns = {{.key = {1, 2}, .tokens = kTokens, .origin = {.parent = {1, 3}, .identity = {1, 4}}}},
                     .reply = chat::Written{.turn = {.tokens = kTokens}, .sampled_at = {1, 3}},
                     .passages = {{chat::Role::tool, "a wörd"}}});
}

void change(const store::Name& name, Bytes& file, ByteReader& in) {
  const auto how = in.get<uint8_t>();
  const auto at = in.get<uint8_t>();
  const auto byte = in.get<std::byte>();
  const auto header = store::peek_header(file);
  const bool reframe = how % 2 == 0 && header && header->payload_offset() <= file.size();
  Bytes label = reframe ? Bytes(file.begin() + store::kHeaderBytes, file.begin() + header->payload_offset()) : Bytes();
  Bytes& changed = reframe ? label : file;
  if (how % 16 < 2) {
    changed.resize(at);
  } else if (!changed.empty()) {
    changed[at % changed.size()] = byte;
  }
  if (!reframe) return;
  const ByteSpan payload = ByteSpan(file).subspan(header->payload_offset());
  // A frame must not vouch for a payload that an earlier change has damaged.
  if (hash_bytes(payload) != header->payload_hash) return;
  file = ByteWriter().raw(store::encode_front(name, header->version, label, payload)).raw(payload).bytes();
}

void use_store(test::MemoryFileSystem& disk) {
  store::Store store(test::options_on(disk));
  chat::Journal journal(store, kMiB);
  journal.load();
  journal.turns({1, 2});
  journal.related_turns({1, 3}, 8);
  for (const auto& conversation : chat::group_threads(journal.threads(PersonId::anyone()))) {
    chat::WordSearch("word").find_in(conversation);
    for (const chat::Thread& thread : conversation.threads) chat::Thread::unpack(thread.id, thread.pack());
  }
  journal.erase_deleted();
  journal.unpack(journal.pack({1, 1}));
  cache::Cache cache(store, kConfig);
  cache.load();
  for (const TokenSpan tokens : {TokenSpan(kTokens), TokenSpan(kBranch)}) {
    CountingSequence sequence(tokens.size());
    if (const size_t position = cache.for_group(Group::everyone()).match(tokens).position; position > 0) {
      const bool restored = test::restore_whole(cache, tokens.first(position), 0, sequence).has_value();
      HEARTH_CHECK(restored || cache.for_group(Group::everyone()).match(tokens).position < position ||
                   cache.stats().rejects[static_cast<size_t>(cache::Reject::unreadable)] > 0);
    }
    cache::Lease lease;
    cache.for_group(Group::everyone()).save(tokens, Retention::tip, sequence, lease);
    HEARTH_CHECK(cache.for_group(Group::everyone()).match(tokens).position == tokens.size());
  }
  cache.verify();
  cache.clear();
  journal.clear();
  // Only tombstones stay.
  const Claims claims = journal.claims();
  HEARTH_CHECK(cache.stats().snapshots == 0 && claims.pinned.empty() && claims.shares.empty());
  HEARTH_CHECK(journal.threads(PersonId::anyone()).empty() && journal.turns({1, 2}).empty() &&
               journal.rewarms().empty());
}

}  // namespace
}  // namespace hearth

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace hearth;
  log::set_level(log::Level::error);
  test::MemoryFileSystem disk;
  fill_store(disk);
  std::vector<std::string> names = disk.names("");
  std::erase_if(names, [](const std::string& name) { return !store::Name::parse(name); });
  for (ByteReader in(std::as_bytes(std::span(data, size))); !in.at_end();) {
    const std::string& name = names[in.get<uint8_t>() % names.size()];
    change(store::Name::parse(name).value_or(store::Name()), disk.bytes_of(name), in);
  }
  use_store(disk);
  return 0;
}
