#include "cache/restore.h"

#include <array>

namespace hearth::cache {
namespace {

// Two segments are read while the engine takes a third, so that the disk works through both checksum and copy.
constexpr size_t kWindow = 3;

// The bytes of one entry after another, from RAM or through a buffer that is used again.
class Fetcher {
 public:
  void start(const Entry& entry, uint64_t capacity, store::Store& store) {
    if (entry.ram) {
      bytes_ = entry.ram->span();
      return;
    }
    try {
      if (buffer_.size() < entry.bytes) buffer_ = Buffer(std::max(capacity, entry.bytes));
      const auto into = buffer_.span().first(entry.bytes);
      read_ = std::async(std::launch::async, [&store, name = entry.name, into] { return store.read(name, into); });
      bytes_ = into;
    } catch (const std::exception&) {
      // There was no memory or no thread. That is no fault of the file, so it is kept.
      bytes_ = tl::unexpected(store::Fault::unreadable);
    }
  }

  Result<ByteSpan, store::Fault> finish() {
    if (read_.valid()) HEARTH_TRY(read_.get());
    return bytes_;
  }

 private:
  Buffer buffer_;
  Result<ByteSpan, store::Fault> bytes_;
  std::future<Result<void, store::Fault>> read_;  // last, so that a read ends before its buffer goes
};

// The engine's library catches a failed allocation and only names it in its message. That is no fault of the file.
std::optional<store::Fault> fault_behind(const Error& refusal) {
  if (refusal.message.find(std::bad_alloc().what()) == std::string::npos) return std::nullopt;
  return store::Fault::unreadable;
}

}  // namespace

uint64_t restore_buffer_bytes(const StateLayout& layout) {
  return layout.snapshot_bytes + kWindow * layout.segment_bytes(kSegmentTokens);
}

Result<Tier, FailedEntry> stream_into(Sequence& sequence, Snapshot& snapshot, size_t resident, store::Store& store,
                                      const StateLayout& layout) {
  std::vector<Path::Step> steps = Tree::path_to(snapshot).steps;
  std::erase_if(steps, [&](const Path::Step& step) { return step.end <= resident; });
  const auto failed = [](Entry* entry, std::optional<store::Fault> fault) {
    return tl::unexpected(FailedEntry{entry, fault});
  };

  Fetcher recurrent;
  recurrent.start(snapshot, layout.snapshot_bytes, store);
  Tier tier = snapshot.ram ? Tier::ram : Tier::disk;
  std::array<Fetcher, kWindow> window;
  for (size_t i = 0, started = 0; i < steps.size(); ++i) {
    for (; started < std::min(i + kWindow, steps.size()); ++started) {
      window[started % kWindow].start(*steps[started].segment, layout.segment_bytes(kSegmentTokens), store);
    }
    const auto [segment, end] = steps[i];
    if (!segment->ram) tier = Tier::disk;
    const auto bytes = window[i % kWindow].finish();
    if (!bytes) return failed(segment, bytes.error());
    const Range wanted{std::max(segment->begin, resident), end};
    const Result<> loaded = sequence.load_segment({segment->begin, segment->end()}, wanted, *bytes);
    if (!loaded) return failed(segment, fault_behind(loaded.error()));
  }

  const auto bytes = recurrent.finish();
  if (!bytes) return failed(&snapshot, bytes.error());
  const Result<> loaded = sequence.load_snapshot(snapshot.position, *bytes);
  if (!loaded) return failed(&snapshot, fault_behind(loaded.error()));
  return tier;
}

}  // namespace hearth::cache
