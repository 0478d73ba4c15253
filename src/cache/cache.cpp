#include "cache/cache.h"

#include <utility>

#include "base/check.h"
#include "base/log.h"

namespace hearth::cache {

uint64_t least_ram(const StateLayout& layout, bool fetches) {
  return (fetches ? 2 : 1) * restore_buffer_bytes(layout) + layout.snapshot_bytes +
         layout.segment_bytes(kSegmentTokens);
}

Cache::Cache(store::Store& store, const Config& config)
    : Cache(std::make_shared<Shelf>(store, config.disk_reserve), config) {}

Cache::Cache(std::shared_ptr<Shelf> shelf, const Config& config) : shelf_(std::move(shelf)), config_(config) {
  const uint64_t least = least_ram(config.layout, config.fetches);
  HEARTH_CHECK(config.ram_bytes >= least);
  const uint64_t buffers = (config.fetches ? 2 : 1) * restore_buffer_bytes(config.layout);
  shelf_->buffer_bytes = std::max(shelf_->buffer_bytes, buffers);
  shelf_->least_tier_bytes = std::max(shelf_->least_tier_bytes, least - buffers);
  shelf_->ram_bytes =
      std::max(std::min(shelf_->ram_bytes, config.ram_bytes), shelf_->buffer_bytes + shelf_->least_tier_bytes);
  tiers_.set_ram_budget(shelf_->ram_bytes - shelf_->buffer_bytes);
  if (config.former_identity) tree_.join(config.identity, *config.former_identity);
}

void Cache::load() {
  settle();
  store::Listing listing = store_.list({store::Kind::segment, store::Kind::snapshot});
  count(Reject::damaged, listing.damaged);
  const Rebuilt rebuilt = rebuild(tree_, listing.files);

  // After a read error, what looks like an orphan may have a parent after all.
  uint64_t unindexed = 0;
  for (const store::Listed* orphan : rebuilt.orphans) {
    count(listing.complete ? Reject::missing : Reject::unreadable);
    if (listing.complete) {
      store_.remove(orphan->name);
      shelf_->broken.insert(ByteReader(orphan->label).get<Hash>());  // what it hung from
    } else {
      unindexed += store::disk_bytes(store::kHeaderBytes + orphan->label.size() + orphan->payload_bytes);
    }
  }
  // These were deleted behind our back, or evicted by whoever held the store before.
  const bool deleted = std::exchange(shelf_->owned, store_.owned());
  for (const store::Name& name : rebuilt.vanished) {
    Entry* entry = tree_.find(name);
    if (entry == nullptr || !listing.complete) continue;
    if (entry->ram) {
      tiers_.remove_file(*entry);
    } else if (deleted) {
      drop_broken(*entry);
    } else {
      tiers_.drop(*entry);
    }
  }
  std::vector<store::Name> useless;
  for (const auto& [name, entry] : tree_.entries()) {
    const auto* segment = as_snapshot(entry) == nullptr ? static_cast<const Segment*>(entry) : nullptr;
    if (segment != nullptr && segment->children.empty() && segment->snapshots.empty()) useless.push_back(name);
  }
  for (const store::Name& name : useless) {
    if (Entry* entry = tree_.find(name); entry != nullptr && listing.complete) drop_broken(*entry);
  }
  expire();
  store_.drain();
  tiers_.recount(unindexed);
  store_.drain();
  shelf_->loaded = true;
}

Result<Restore::Progress, Miss> Cache::advance(Restore& restore, Sequence& sequence, double patience) {
  return restore.advance(sequence, patience).map_error([&](const FailedEntry& failed) {
    Entry* entry = tree_.find(failed.name);
    return Miss{entry != nullptr ? reject(*entry, failed.fault) : Reject::missing, failed.good};
  });
}

Reject Cache::reject(Entry& entry, std::optional<store::Fault> fault) {
  Reject reason = Reject::refused;
  if (fault == store::Fault::damaged) reason = Reject::damaged;
  if (fault == store::Fault::missing) reason = Reject::missing;
  if (fault == store::Fault::unreadable) reason = Reject::unreadable;
  // The server that holds the store removes files all the time.
  if (reason == Reject::missing && !store_.owned()) {
    tiers_.drop(entry);
    return reason;
  }
  count(reason);
  if (reason == Reject::unreadable) return reason;
  if (reason != Reject::missing && entry.disk != Entry::Disk::absent) store_.set_aside(entry.name);
  drop_broken(entry);
  return reason;
}

void Cache::drop_broken(Entry& entry) {
  for (const Entry* lost : tree_.lost_with(entry)) shelf_->broken.insert(lost->name.id);
  tiers_.drop(entry);
}

std::vector<Foreign> Cache::foreign_conversations(UnixTime since, size_t least_tokens, size_t most) {
  std::vector<Ranked> ends = snapshots();
  std::erase_if(ends, [&](const Ranked& end) {
    return !end.leaf || is_own(end.identity) || end.used < since || end.snapshot->position < least_tokens;
  });
  std::ranges::stable_sort(ends, std::greater(), &Ranked::used);
  ends.resize(std::min(ends.size(), most));
  std::vector<Foreign> found;
  for (const Ranked& end : ends) {
    const Path path = Tree::path_to(*end.snapshot);
    Foreign conversation{.group = Group::of(end.identity), .owner = end.snapshot->owner};
    for (const auto& [segment, left_at] : path.steps) {
      append(conversation.tokens, TokenSpan(segment->tokens).first(left_at - segment->begin));
    }
    if (for_group(conversation.group).match(conversation.tokens).common + kSlack >= conversation.tokens.size())
      continue;
    for (const Snapshot* snapshot : path.snapshots)
      conversation.marks.push_back({snapshot->position, snapshot->retention});
    found.push_back(std::move(conversation));
  }
  return found;
}

void Cache::save(TokenSpan tokens, Retention retention, Sequence& sequence, Lease& lease) {
  tiers_.collect();
  Snapshot& snapshot = insert_fillable(tokens, lease);
  if (snapshot.empty()) snapshot.owner = lease.owner;
  const Pin pin = snapshot.pin;
  snapshot.retention = std::max(snapshot.retention, retention);
  snapshot.reuse = std::max(snapshot.reuse, lease.reuse);
  snapshot.used = store_.now();
  snapshot.demoted = false;

  bool filled = false;
  try {
    filled = fill(snapshot, sequence);
  } catch (...) {
    if (snapshot.empty()) tiers_.drop(snapshot);
    throw;
  }
  if (!filled) return tiers_.drop(snapshot);
  snapshot.serial = ++shelf_->serial;
  lease.pin = pin;
  tiers_.retire_before(snapshot);
}

// A save that could not even clean up after itself leaves empty segments. If `tokens` branch off inside one, their
// sequence cannot fill it, so it goes.
Snapshot& Cache::insert_fillable(TokenSpan tokens, const Lease& lease) {
  while (true) {
    Snapshot& snapshot = tree_.insert(identity(lease.group), tokens, lease.apart);
    Segment* unfillable = nullptr;
    size_t end = snapshot.position;
    for (Segment* at = snapshot.segment; at->parent != nullptr; end = at->begin, at = at->parent) {
      if (at->empty() && end < at->end()) unfillable = at;
    }
    if (unfillable == nullptr) return snapshot;
    tiers_.drop(*unfillable);
  }
}

// Captures the empty entries on the path of a pinned snapshot, from the root down.
bool Cache::fill(Snapshot& snapshot, Sequence& sequence) {
  std::vector<Entry*> empty;
  const auto add_if_empty = [&](Entry& entry, uint64_t bytes) {
    if (!entry.empty()) return;
    set_size(entry, bytes);
    empty.push_back(&entry);
  };
  for (const auto& [segment, end] : Tree::path_to(snapshot).steps) {
    HEARTH_CHECK(!segment->empty() || end == segment->end());
    add_if_empty(*segment, config_.layout.segment_bytes(segment->tokens.size()));
  }
  add_if_empty(snapshot, config_.layout.snapshot_bytes);

  for (Entry* entry : empty) {
    const std::shared_ptr<Buffer> buffer = tiers_.allocate(*entry, snapshot);
    if (!buffer) return false;
    const auto* segment = entry == &snapshot ? nullptr : static_cast<const Segment*>(entry);
    const Result<> captured = segment == nullptr
                                  ? sequence.save_snapshot(buffer->span())
                                  : sequence.save_segment({segment->begin, segment->end()}, buffer->span());
    if (!captured) {
      log::warn("{}", captured.error().message);
      return false;
    }
    entry->ram = buffer;
    shelf_->broken.erase(entry->name.id);
    entry->serial = ++shelf_->serial;
  }
  return true;
}

void Cache::settle() {
  store_.drain();
  tiers_.collect();
  store_.drain();
}

void Cache::expire() {
  for (const Ranked& ranked : snapshots()) {
    if (store_.expired(ranked.used) && !ranked.kept && !ranked.snapshot->pinned()) tiers_.drop(*ranked.snapshot);
  }
  store_.remove_set_aside(false);
}

void Cache::clear() {
  for (const Ranked& ranked : snapshots()) {
    if (!ranked.snapshot->pinned()) tiers_.drop(*ranked.snapshot);
  }
  shelf_->broken.clear();
  store_.remove_set_aside(true);
  settle();
}

size_t Cache::verify() {
  std::vector<store::Name> names;
  for (const auto& [name, entry] : tree_.entries()) names.push_back(name);
  size_t broken = 0;
  for (const store::Name& name : names) {
    Entry* entry = tree_.find(name);
    if (entry == nullptr || entry->disk != Entry::Disk::written) continue;
    Buffer buffer(entry->bytes);
    if (const auto read = store_.read(name, buffer.span()); !read) {
      reject(*entry, read.error());
      ++broken;
    }
  }
  return broken;
}

Stats Cache::stats() {
  tiers_.collect();
  return {tree_.segment_count(), tree_.entries().size() - tree_.segment_count(), tiers_.ram_used(), tiers_.evictions(),
          shelf_->rejects};
}

}  // namespace hearth::cache
