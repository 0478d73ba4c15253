#include "cache/cache.h"

#include <utility>

#include "base/check.h"

namespace hearth::cache {
namespace {

// Of the path to a snapshot.
Tokens tokens_in(const Snapshot& snapshot, Range range) {
  Tokens tokens(range.size());
  size_t end = range.end;
  for (const Segment* segment = snapshot.segment; end > range.begin; segment = segment->parent) {
    for (; end > std::max(range.begin, segment->begin); --end) {
      tokens[end - 1 - range.begin] = segment->tokens[end - 1 - segment->begin];
    }
  }
  return tokens;
}

}  // namespace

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

void Cache::set_pinned(std::unordered_set<Hash> conversations) {
  core_->lock()->tree.set_pinned(std::move(conversations));
}

std::unordered_map<Hash, Holding> Cache::holdings() { return cache::holdings(core_->lock()->tree, store_.now()); }

void Cache::remove_holdings(const std::unordered_set<Hash>& conversations,
                            const std::function<bool(const Hash&)>& known) {
  const auto state = core_->lock();
  cache::remove_holdings(state->tree, state->tiers, store_.now(), conversations, known);
}

std::vector<Foreign> Cache::foreign_conversations(UnixTime since, size_t least_tokens, size_t most) {
  const auto state = core_->lock();
  std::vector<Ranked> ends = rank(state->tree, store_.now());
  std::erase_if(ends, [&](const Ranked& end) {
    return !end.leaf || is_own(end.identity) || end.used < since || end.snapshot->position < least_tokens;
  });
  std::ranges::stable_sort(ends, std::greater(), &Ranked::used);
  ends.resize(std::min(ends.size(), most));
  std::vector<Foreign> found;
  for (const Ranked& end : ends) {
    Snapshot& last = *end.snapshot;
    Foreign conversation{tokens_in(last, {0, last.position}), {}, Group::of(end.identity), last.owner};
    if (state->tree.walk(identity(conversation.group), conversation.tokens).length + kSlack >= last.position) continue;
    for (const Snapshot* snapshot : Tree::path_to(last).snapshots) {
      conversation.marks.push_back({snapshot->position, snapshot->retention});
    }
    found.push_back(std::move(conversation));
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
