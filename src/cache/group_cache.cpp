// What a Cache does along the tokens of one group.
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
  const auto state = lock();
  Path path = state->tree.walk(identity_, tokens);
  // Another thread may be waiting for room to capture one.
  std::erase_if(path.snapshots, [](const Snapshot* snapshot) { return snapshot->empty(); });
  return {path.deepest_snapshot(), path.length, path.forks};
}

std::vector<Hash> GroupCache::along(TokenSpan tokens) const {
  const auto state = lock();
  std::vector<Hash> ids;
  for (const Snapshot* snapshot : state->tree.walk(identity_, tokens).snapshots) ids.push_back(snapshot->name.id);
  return ids;
}

Held GroupCache::hold(TokenSpan tokens) {
  const auto state = lock();
  const Path path = state->tree.walk(identity_, tokens);
  return path.snapshots.empty() ? Held() : Held{path.deepest_snapshot(), path.snapshots.back()->hold};
}

std::unique_ptr<Restore> GroupCache::begin_restore(TokenSpan tokens, size_t resident) {
  const auto state = lock();
  const Path path = state->tree.walk(identity_, tokens);
  if (path.snapshots.empty() || path.deepest_snapshot() != tokens.size()) return nullptr;
  return std::make_unique<Restore>(*cache_.core_, cache_.config_.layout, *path.snapshots.back(), resident);
}

bool GroupCache::lost_to_damage(TokenSpan tokens, size_t start) const {
  const auto state = lock();
  if (state->broken.empty()) return false;
  const Path path = state->tree.walk(identity_, tokens);
  for (const auto& [segment, end] : path.steps) {
    for (size_t position = std::max(segment->begin, start) + 1; position <= end; ++position) {
      if (state->broken.contains(snapshot_name(segment->name.id, position).id)) return true;
    }
  }
  // Only its name is known of the segment that came next, and not its length.
  const auto was_at = [&](const Hash& parent, size_t begin) {
    const TokenSpan rest = tokens.subspan(begin);
    for (size_t length = std::min(rest.size(), kSegmentTokens); length > 0; --length) {
      if (state->broken.contains(segment_name(parent, begin, rest.first(length)).id)) return true;
    }
    return false;
  };
  if (path.steps.empty()) return was_at(identity_, 0);
  const Segment& last = *path.steps.back().segment;
  return was_at(last.name.id, path.length) || was_at(last.parent->name.id, last.begin);
}

void GroupCache::promote(TokenSpan tokens, std::span<const Mark> marks) {
  const auto state = lock();
  const Path path = state->tree.walk(identity_, tokens);
  for (const Mark& mark : marks) {
    Snapshot* serving = latest_at(path, mark.position);
    if (serving != nullptr && mark.position - serving->position <= kSlack) {
      serving->retention = std::max(serving->retention, mark.retention);
    }
  }
}

Lease GroupCache::begin(TokenSpan prompt, size_t start) {
  const auto state = lock();
  const Path path = state->tree.walk(identity_, prompt);
  Snapshot* hit = latest_at(path, start);
  if (hit == nullptr) return {};
  if (path.forks && ++hit->forks >= kForksToShare) hit->retention = Retention::shared;
  ++hit->reuse;
  hit->demoted = false;
  hit->used = cache_.store_.now();
  if (hit->disk != Entry::Disk::absent) cache_.store_.mark_used(hit->name, hit->used);
  return {hit->hold, hit->retention == Retention::shared ? 0 : hit->reuse};
}

size_t GroupCache::match_other_models(TokenSpan tokens) const {
  const auto state = lock();
  size_t deepest = 0;
  for (const Hash& other : state->tree.identities()) {
    if (cache_.is_own(other) || Group::of(other) != group_) continue;
    deepest = std::max(deepest, state->tree.walk(other, tokens).deepest_snapshot());
  }
  return deepest;
}

bool GroupCache::lost_to_other_model(TokenSpan prompt, size_t start) {
  const bool lost = match_other_models(prompt) > start + kSlack;
  if (lost) lock()->count(Reject::other_model);
  return lost;
}

std::optional<Hash> GroupCache::share(TokenSpan tokens, const Owner& owner) {
  const auto state = lock();
  Tree& tree = state->tree;
  const Path path = tree.walk(identity_, tokens);
  if (path.snapshots.empty() || owner.conversation == Hash() || tree.claims.deleted.contains(owner.conversation))
    return std::nullopt;
  const Snapshot& end = *path.snapshots.back();
  if (std::ranges::count(tree.owners_of(end), owner.conversation, &Owner::conversation) > 0) return std::nullopt;
  tree.claims.shares.emplace(end.name.id, owner);
  return end.name.id;
}

void GroupCache::abandon(TokenSpan tokens, size_t last) {
  const auto state = lock();
  const Path path = state->tree.walk(identity_, tokens);
  for (Snapshot* snapshot : path.snapshots) {
    if (snapshot->position > last && snapshot->retention == Retention::rolling && !snapshot->held())
      state->tiers.drop(*snapshot);
  }
}

}  // namespace hearth::cache
