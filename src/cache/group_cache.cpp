// What a Cache does along the tokens of one group.
#include "base/check.h"
#include "cache/cache.h"

namespace hearth::cache {
namespace {

// A snapshot from which this many requests have branched is a shared prefix, not a conversation's own.
constexpr uint32_t kForksToShare = 3;

Snapshot* latest_at(const Path& path, size_t position) {
  const auto after = std::ranges::upper_bound(path.snapshots, position, {}, &Snapshot::position);
  return after == path.snapshots.begin() ? nullptr : *std::prev(after);
}

}  // namespace

Match GroupCache::match(TokenSpan tokens) const {
  const Path path = walk(tokens);
  return {path.deepest_snapshot(), path.length, path.forks};
}

std::unique_ptr<Restore> GroupCache::begin_restore(TokenSpan tokens, size_t resident) {
  const Path path = walk(tokens);
  HEARTH_CHECK(!tokens.empty() && path.deepest_snapshot() == tokens.size());
  return std::make_unique<Restore>(*cache_.shelf_, cache_.config_.layout, *path.snapshots.back(), resident);
}

bool GroupCache::lost_to_damage(TokenSpan tokens, size_t start) const {
  if (cache_.shelf_->broken.empty()) return false;
  const Path path = walk(tokens);
  for (const auto& [segment, end] : path.steps) {
    for (size_t position = std::max(segment->begin, start) + 1; position <= end; ++position) {
      if (cache_.shelf_->broken.contains(snapshot_name(segment->name.id, position).id)) return true;
    }
  }
  // Only its name is known of the segment that came next, and not its length.
  const auto was_at = [&](const Hash& parent, size_t begin) {
    const TokenSpan rest = tokens.subspan(begin);
    for (size_t length = std::min(rest.size(), kSegmentTokens); length > 0; --length) {
      if (cache_.shelf_->broken.contains(segment_name(parent, begin, rest.first(length)).id)) return true;
    }
    return false;
  };
  if (path.steps.empty()) return was_at(cache_.identity(group_), 0);
  const Segment& last = *path.steps.back().segment;
  return was_at(last.name.id, path.length) || was_at(last.parent->name.id, last.begin);
}

void GroupCache::promote(TokenSpan tokens, std::span<const Mark> marks) {
  const Path path = walk(tokens);
  for (const Mark& mark : marks) {
    Snapshot* serving = latest_at(path, mark.position);
    if (serving != nullptr && mark.position - serving->position <= kSlack) {
      serving->retention = std::max(serving->retention, mark.retention);
    }
  }
}

Lease GroupCache::begin(TokenSpan prompt, size_t start) {
  const Path path = walk(prompt);
  Snapshot* hit = latest_at(path, start);
  if (hit == nullptr) return {.group = group_};
  if (path.forks && ++hit->forks >= kForksToShare) hit->retention = Retention::shared;
  ++hit->reuse;
  hit->demoted = false;
  hit->used = cache_.store_.now();
  if (hit->disk != Entry::Disk::absent) cache_.store_.mark_used(hit->name, hit->used);
  return {hit->pin, hit->retention == Retention::shared ? 0 : hit->reuse, group_};
}

size_t GroupCache::match_other_models(TokenSpan tokens) const {
  size_t deepest = 0;
  for (const Hash& other : cache_.tree_.identities()) {
    if (cache_.is_own(other) || Group::of(other) != group_) continue;
    deepest = std::max(deepest, cache_.tree_.walk(other, tokens).deepest_snapshot());
  }
  return deepest;
}

bool GroupCache::lost_to_other_model(TokenSpan prompt, size_t start) {
  const bool lost = match_other_models(prompt) > start + kSlack;
  if (lost) cache_.count(Reject::other_model);
  return lost;
}

void GroupCache::abandon(TokenSpan tokens, size_t last) {
  const Path path = walk(tokens);
  for (Snapshot* snapshot : path.snapshots) {
    if (snapshot->position > last && snapshot->retention == Retention::rolling && !snapshot->pinned())
      cache_.tiers_.drop(*snapshot);
  }
}

}  // namespace hearth::cache
