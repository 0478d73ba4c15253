#include "cache/restore.h"

namespace hearth::cache {
namespace {

// A lack of memory is no fault of the file, which is therefore kept.
std::optional<store::Fault> fault_behind(const Error& refusal) {
  return refusal.code == std::errc::not_enough_memory ? std::optional(store::Fault::unreadable) : std::nullopt;
}

}  // namespace

uint64_t restore_buffer_bytes(const StateLayout& layout) {
  return layout.snapshot_bytes + Restore::kWindow * layout.segment_bytes(kSegmentTokens);
}

Restore::Restore(CacheCore& core, const StateLayout& layout, Snapshot& snapshot, size_t resident)
    : core_(core),
      segment_bytes_(layout.segment_bytes(kSegmentTokens)),
      hold_(snapshot.hold),
      snapshot_(snapshot.name),
      position_(snapshot.position) {
  for (const auto& [segment, end] : Tree::path_to(snapshot).steps) {
    if (end <= resident) continue;
    pieces_.push_back({segment->name, {segment->begin, segment->end()}, {std::max(segment->begin, resident), end}});
  }
}

bool Restore::start(Source& source, const store::Name& name, uint64_t capacity) {
  const auto state = core_.lock();
  const Entry* entry = state->tree.find(name);
  source.ram = entry != nullptr ? entry->ram : nullptr;
  if (entry == nullptr || source.ram) {
    source.bytes = source.ram ? source.ram->span() : decltype(source.bytes)(tl::unexpect, store::Fault::missing);
    return true;
  }
  if (!turn_ && !state->reader.expired()) return false;
  tier_ = Tier::disk;
  try {
    if (!turn_) state->reader = turn_ = std::make_shared<char>();
    if (source.buffer.size() < entry->bytes) source.buffer = Buffer(std::max(capacity, entry->bytes));
    const auto into = source.buffer.span().first(entry->bytes);
    source.read =
        std::async(std::launch::async, [&store = core_.store(), name, into] { return store.read(name, into); });
    source.bytes = into;
  } catch (const std::exception&) {
    // There was no memory or no thread. That is no fault of the file, so it is kept.
    source.bytes = tl::unexpected(store::Fault::unreadable);
  }
  return true;
}

Result<Restore::Progress, FailedEntry> Restore::advance(Sequence& sequence, double patience) {
  snapshot_started_ = snapshot_started_ || start(recurrent_, snapshot_, 0);
  while (started_ < std::min(loaded_ + kWindow, pieces_.size()) &&
         start(window_[started_ % kWindow], pieces_[started_].name, segment_bytes_)) {
    ++started_;
  }
  const Piece* piece = loaded_ < pieces_.size() ? &pieces_[loaded_] : nullptr;
  if (piece != nullptr ? started_ == loaded_ : !snapshot_started_) return Progress::waiting;

  Source& source = piece != nullptr ? window_[loaded_ % kWindow] : recurrent_;
  const auto failed = [&](std::optional<store::Fault> fault) {
    return tl::unexpected(piece != nullptr ? FailedEntry{piece->name, piece->saved.begin, fault}
                                           : FailedEntry{snapshot_, position_ - 1, fault});
  };
  if (source.read.valid()) {
    if (source.read.wait_for(std::chrono::duration<double>(patience)) != std::future_status::ready) {
      return Progress::waiting;
    }
    if (const auto read = source.read.get(); !read) return failed(read.error());
  }
  if (!source.bytes) return failed(source.bytes.error());
  const Result<> loaded = piece != nullptr ? sequence.load_segment(piece->saved, piece->wanted, *source.bytes)
                                           : sequence.load_snapshot(position_, *source.bytes);
  if (!loaded) return failed(fault_behind(loaded.error()));
  ++loaded_;
  return piece != nullptr ? Progress::loaded : Progress::done;
}

}  // namespace hearth::cache
