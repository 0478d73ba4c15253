#include "cache/cache.h"

#include <utility>

#include "base/check.h"

namespace hearth::cache {

uint64_t least_ram(const StateLayout& layout, bool fetches) {
  return (fetches ? 2 : 1) * restore_buffer_bytes(layout) + layout.snapshot_bytes +
         layout.segment_bytes(kSegmentTokens);
}

Cache::Cache(store::Store& store, const Config& config)
    : Cache(std::make_shared<CacheCore>(store, config.disk_reserve), config) {}

Cache::Cache(std::shared_ptr<CacheCore> core, const Config& config) : core_(std::move(core)), config_(config) {
  const uint64_t least = least_ram(config.layout, config.fetches);
  HEARTH_CHECK(config.ram_bytes >= least);
  const uint64_t buffers = (config.fetches ? 2 : 1) * restore_buffer_bytes(config.layout);
  const auto state = core_->lock();
  state->buffer_bytes = std::max(state->buffer_bytes, buffers);
  state->least_tier_bytes = std::max(state->least_tier_bytes, least - buffers);
  state->ram_bytes =
      std::max(std::min(state->ram_bytes, config.ram_bytes), state->buffer_bytes + state->least_tier_bytes);
  state->tiers.set_ram_budget(state->ram_bytes - state->buffer_bytes);
  if (config.former_identity) state->tree.join(config.identity, *config.former_identity);
}

Result<Restore::Progress, Miss> Cache::advance(Restore& restore, Sequence& sequence, double patience) {
  return restore.advance(sequence, patience).map_error([&](const FailedEntry& failed) {
    return Miss{reject(failed.name, failed.fault), failed.good};
  });
}

Reject Cache::reject(const store::Name& name, std::optional<store::Fault> fault) {
  const auto state = core_->lock();
  Entry* entry = state->tree.find(name);
  if (entry == nullptr) return Reject::missing;
  Reject reason = Reject::refused;
  if (fault == store::Fault::damaged) reason = Reject::damaged;
  if (fault == store::Fault::missing) reason = Reject::missing;
  if (fault == store::Fault::unreadable) reason = Reject::unreadable;
  // The server that holds the store removes files all the time.
  if (reason == Reject::missing && !store_.owned()) {
    state->tiers.drop(*entry);
    return reason;
  }
  state->count(reason);
  if (reason == Reject::unreadable) return reason;
  if (reason != Reject::missing && entry->disk != Entry::Disk::absent) store_.set_aside(name);
  state->drop_broken(*entry);
  return reason;
}

void Cache::flush(Flush scope) { core_->lock()->tiers.flush(scope); }

void Cache::settle() {
  store_.drain();
  core_->lock()->tiers.collect();
  store_.drain();
}

void Cache::expire() {
  const auto state = core_->lock();
  for (const Ranked& ranked : rank(state->tree, store_.now())) {
    if (store_.expired(ranked.used) && !ranked.pinned && !ranked.snapshot->held()) state->tiers.drop(*ranked.snapshot);
  }
  store_.remove_set_aside(false);
}

void Cache::release_ram() { core_->lock()->tiers.shrink_ram(0); }

void Cache::clear() {
  {
    const auto state = core_->lock();
    for (const Ranked& ranked : rank(state->tree, store_.now())) {
      if (!ranked.snapshot->held()) state->tiers.drop(*ranked.snapshot);
    }
    state->broken.clear();
  }
  store_.remove_set_aside(true);
  settle();
}

void Cache::set_claims(const std::function<Claims()>& current) {
  const auto state = core_->lock();
  state->tree.claims = current();
}

uint64_t Cache::pin_share() { return core_->lock()->tree.pin_share; }

std::unordered_map<Hash, Holding> Cache::holdings() {
  const Outline outline = outline_of(core_->lock()->tree);
  return cache::holdings(outline);
}

void Cache::remove_deleted(const Removal& removal) {
  const auto state = core_->lock();
  cache::remove_deleted(state->tree, state->tiers, removal);
}

std::vector<LostState> Cache::foreign_conversations(UnixTime since, size_t least_tokens, size_t most) {
  const auto state = core_->lock();
  std::vector<Ranked> ends = rank(state->tree, store_.now());
  std::erase_if(ends, [&](const Ranked& end) {
    return !end.leaf || is_own(end.identity) || end.used < since || end.snapshot->position < least_tokens;
  });
  std::ranges::stable_sort(ends, std::greater(), &Ranked::used);
  ends.resize(std::min(ends.size(), most));
  std::vector<LostState> found;
  for (const Ranked& end : ends) {
    LostState lost = recipe_for(*end.snapshot, end.snapshot->owner);
    const size_t known = state->tree.walk(identity(Group::of(lost.identity)), lost.tokens).length;
    if (known + kSlack < lost.tokens.size()) found.push_back(std::move(lost));
  }
  return found;
}

std::vector<SnapshotView> Cache::snapshots(size_t opening_tokens) {
  const auto state = core_->lock();
  std::vector<SnapshotView> views;
  for (const Ranked& ranked : rank(state->tree, store_.now())) {
    if (!is_own(ranked.identity)) continue;
    const Snapshot& snapshot = *ranked.snapshot;
    const size_t from = ranked.parent != nullptr ? ranked.parent->position : 0;
    views.push_back({.id = snapshot.name.id,
                     .parent = ranked.parent != nullptr ? ranked.parent->name.id : Hash(),
                     .position = snapshot.position,
                     .retention = snapshot.retention,
                     .owner = snapshot.owner,
                     .in_ram = snapshot.ram != nullptr,
                     .on_disk = snapshot.disk == Entry::Disk::written,
                     .bytes = snapshot.bytes + (snapshot.position - from) * config_.layout.token_bytes,
                     .used = snapshot.used,
                     .opening = tokens_in(snapshot, {from, std::min(from + opening_tokens, snapshot.position)})});
  }
  return views;
}

Stats Cache::stats() {
  const auto state = core_->lock();
  state->tiers.collect();
  const size_t segments = state->tree.segment_count();
  return {segments,
          state->tree.entries().size() - segments,
          state->tiers.ram_used(),
          state->ram_bytes,
          state->tiers.evictions(),
          state->rejects};
}

}  // namespace hearth::cache
