// How a GroupCache captures a sequence's state.
#include "base/check.h"
#include "base/log.h"
#include "cache/cache.h"

namespace hearth::cache {
namespace {

// A save that could not even clean up after itself leaves empty segments. If `tokens` branch off inside one, their
// sequence cannot fill it, so it goes.
Snapshot& insert_fillable(Tree& tree, Tiers& tiers, const Hash& identity, TokenSpan tokens, const Hash& conversation) {
  while (true) {
    Snapshot& snapshot = tree.insert(identity, tokens, conversation);
    Segment* unfillable = nullptr;
    size_t end = snapshot.position;
    for (Segment* at = snapshot.segment; at->parent != nullptr; end = at->begin, at = at->parent) {
      if (at->empty() && end < at->end()) unfillable = at;
    }
    if (unfillable == nullptr) return snapshot;
    tiers.drop(*unfillable);
  }
}

// The entries on a snapshot's path that have no bytes yet, from the root down, with their sizes set.
std::vector<Entry*> empty_entries(Snapshot& snapshot, const StateLayout& layout) {
  std::vector<Entry*> empty;
  const auto add_if_empty = [&](Entry& entry, uint64_t bytes) {
    if (!entry.empty()) return;
    set_size(entry, bytes);
    empty.push_back(&entry);
  };
  for (const auto& [segment, end] : Tree::path_to(snapshot).steps) {
    HEARTH_CHECK(!segment->empty() || end == segment->end());
    add_if_empty(*segment, layout.segment_bytes(segment->tokens.size()));
  }
  add_if_empty(snapshot, layout.snapshot_bytes);
  return empty;
}

bool capture(Entry& entry, Sequence& sequence, Buffer& buffer) {
  const auto* segment = as_snapshot(&entry) != nullptr ? nullptr : static_cast<const Segment*>(&entry);
  const Result<> captured = segment == nullptr ? sequence.save_snapshot(buffer.span())
                                               : sequence.save_segment({segment->begin, segment->end()}, buffer.span());
  if (!captured) log::warn("{}", captured.error().message);
  return captured.has_value();
}

}  // namespace

void GroupCache::save(TokenSpan tokens, Retention retention, Sequence& sequence, Lease& lease) {
  // The tree may change during a wait, so each attempt starts from the tokens. The hold keeps what is captured so far.
  Hold hold;
  while (const DiskWait wait = try_to_save(tokens, retention, sequence, lease, hold)) wait();
}

// Returns what to wait for if RAM has no room until the disk has caught up.
DiskWait GroupCache::try_to_save(TokenSpan tokens, Retention retention, Sequence& sequence, Lease& lease, Hold& hold) {
  const auto state = lock();
  if (state->tree.claims.deleted.contains(lease.owner.conversation)) return {};
  Tiers& tiers = state->tiers;
  tiers.collect();
  Snapshot& snapshot = insert_fillable(state->tree, tiers, identity_, tokens, lease.owner.conversation);
  if (snapshot.empty()) snapshot.owner = lease.owner;
  hold = snapshot.hold;
  snapshot.retention = std::max(snapshot.retention, retention);
  snapshot.reuse = std::max(snapshot.reuse, lease.reuse);
  snapshot.used = cache_.store_.now();
  snapshot.demoted = false;
  try {
    for (Entry* entry : empty_entries(snapshot, cache_.config_.layout)) {
      auto [buffer, wait] = tiers.allocate(*entry, snapshot);
      if (wait) return std::move(wait);
      if (!buffer || !capture(*entry, sequence, *buffer)) {
        tiers.drop(snapshot);
        return {};
      }
      entry->ram = std::move(buffer);
      state->broken.erase(entry->name.id);
      entry->serial = ++state->serial;
    }
  } catch (...) {
    if (snapshot.empty()) tiers.drop(snapshot);
    throw;
  }
  snapshot.serial = ++state->serial;
  lease.hold = hold;
  tiers.retire_before(snapshot);
  return {};
}

}  // namespace hearth::cache
