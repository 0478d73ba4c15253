#include "cache/tree.h"

#include <limits>
#include <utility>

#include "base/check.h"

namespace hearth::cache {
namespace {

void collect_snapshots(const Path::Step& step, std::vector<Snapshot*>& found) {
  for (auto& [position, snapshot] : step.segment->snapshots) {
    if (position <= step.end) found.push_back(&snapshot);
  }
}

// The steps from the root to position `end` in `last`.
std::vector<Path::Step> steps_to(Segment* last, size_t end) {
  std::vector<Path::Step> steps;
  for (Segment* at = last; at->parent != nullptr; at = at->parent) {
    steps.push_back({at, end});
    end = at->begin;
  }
  std::ranges::reverse(steps);
  return steps;
}

bool goes_on(const Segment& segment, size_t position) {
  // An image's tokens are negative.
  const auto child = segment.children.lower_bound({position, std::numeric_limits<Token>::min()});
  return position < segment.end() || child != segment.children.end();
}

}  // namespace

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

LostState recipe_for(Snapshot& snapshot, const Owner& owner) {
  const Path path = Tree::path_to(snapshot);
  LostState recipe{path.steps.front().segment->parent->name.id, owner, tokens_in(snapshot, {0, snapshot.position})};
  for (const Snapshot* each : path.snapshots) recipe.marks.push_back({each->position, each->retention});
  return recipe;
}

store::Name segment_name(const Hash& parent, size_t begin, TokenSpan tokens) {
  return {store::Kind::segment, Hasher().add(parent).add(begin).update(std::as_bytes(tokens)).digest()};
}

store::Name snapshot_name(const Hash& segment, size_t position) {
  return {store::Kind::snapshot, Hasher().add(segment).add(position).digest()};
}

Segment& Tree::root(const Hash& identity) {
  Segment& root = roots_[identity];
  root.name.id = identity;
  return root;
}

Path Tree::walk(const Hash& identity, TokenSpan tokens) {
  Path path;
  Path::Step longest{&root(identity), 0};
  std::vector<Path::Step> pending = {longest};
  if (const auto former = joined_.find(identity); former != joined_.end())
    pending.push_back({&root(former->second), 0});
  while (!pending.empty()) {
    const Path::Step step = pending.back();
    pending.pop_back();
    collect_snapshots(step, path.snapshots);
    // Of two siblings that go equally far, one that ends there can be continued without a copy.
    if (step.end > longest.end ||
        (step.end == longest.end && step.end == step.segment->end() && step.end < longest.segment->end()))
      longest = step;
    if (step.end == tokens.size()) continue;
    for (auto [at, last] = step.segment->children.equal_range({step.end, tokens[step.end]}); at != last; ++at) {
      pending.push_back({at->second, step.end + common_prefix(at->second->tokens, tokens.subspan(step.end))});
    }
  }
  std::ranges::stable_sort(path.snapshots, {}, &Snapshot::position);
  path.steps = steps_to(longest.segment, longest.end);
  path.length = longest.end;
  path.forks = path.length < tokens.size() && goes_on(*longest.segment, path.length);
  return path;
}

Path Tree::path_to(Snapshot& snapshot) {
  Path path{.steps = steps_to(snapshot.segment, snapshot.position), .length = snapshot.position};
  for (const Path::Step& step : path.steps) collect_snapshots(step, path.snapshots);
  return path;
}

Snapshot& Tree::insert(const Hash& identity, TokenSpan tokens, const Hash& conversation) {
  HEARTH_CHECK(!tokens.empty());
  const Path path = walk(identity, tokens);
  if (path.deepest_snapshot() == tokens.size()) return *path.snapshots.back();
  const auto cut_after = [&](size_t begin) {
    return cut_before(tokens, std::min(begin + kSegmentTokens, tokens.size()));
  };
  Segment* last_old = path.steps.empty() ? &root(identity) : path.steps.back().segment;
  size_t first = path.length;
  if (first < last_old->end() && last_old->writer != conversation && cut_after(last_old->begin) >= first) {
    first = last_old->begin;
    last_old = last_old->parent;
  }
  Segment* at = last_old;
  try {
    for (size_t begin = first; begin < tokens.size(); begin = at->end()) {
      const size_t end = cut_after(begin);
      at = attach_segment(*at, begin, tokens.subspan(begin, end - begin));
      HEARTH_CHECK(at != nullptr);
      at->writer = conversation;
    }
    return *attach_snapshot(*at, tokens.size());
  } catch (...) {
    while (at != last_old) erase(*std::exchange(at, at->parent));
    throw;
  }
}

Segment* Tree::attach_segment(Segment& parent, size_t begin, TokenSpan tokens) {
  if (tokens.empty() || tokens.size() > kSegmentTokens) return nullptr;
  // Two images may have the same first cell.
  const bool branches = parent.begin < begin && begin < parent.end() &&
                        (parent.tokens[begin - parent.begin] != tokens[0] || is_cell(tokens[0]));
  const store::Name name = segment_name(parent.name.id, begin, tokens);
  if ((begin != parent.end() && !branches) || segments_.contains(name.id)) return nullptr;
  Segment& segment = segments_[name.id];
  try {
    segment.name = name;
    segment.parent = &parent;
    segment.begin = begin;
    segment.tokens.assign(tokens.begin(), tokens.end());
    entries_[name] = &segment;
    parent.children.emplace(std::pair(begin, tokens[0]), &segment);
  } catch (...) {
    entries_.erase(name);
    segments_.erase(name.id);
    throw;
  }
  return &segment;
}

Snapshot* Tree::attach_snapshot(Segment& segment, size_t position) {
  if (position <= segment.begin || position > segment.end() || segment.snapshots.contains(position)) return nullptr;
  Snapshot& snapshot = segment.snapshots[position];
  try {
    snapshot.name = snapshot_name(segment.name.id, position);
    snapshot.segment = &segment;
    snapshot.position = position;
    entries_[snapshot.name] = &snapshot;
  } catch (...) {
    segment.snapshots.erase(position);
    throw;
  }
  return &snapshot;
}

std::vector<Entry*> Tree::lost_with(Entry& entry) {
  std::vector<Entry*> lost = {&entry};
  for (size_t i = 0; i < lost.size(); ++i) {
    if (as_snapshot(lost[i]) != nullptr) continue;
    auto& segment = static_cast<Segment&>(*lost[i]);
    for (auto& [position, snapshot] : segment.snapshots) lost.push_back(&snapshot);
    for (const auto& [start, child] : segment.children) lost.push_back(child);
  }
  std::ranges::reverse(lost);

  const Snapshot* snapshot = as_snapshot(&entry);
  Segment* above = snapshot != nullptr ? snapshot->segment : static_cast<Segment&>(entry).parent;
  for (; above->parent != nullptr && above->children.size() + above->snapshots.size() == 1; above = above->parent) {
    lost.push_back(above);
  }
  return lost;
}

void Tree::erase(Entry& entry) {
  const store::Name name = entry.name;
  entries_.erase(name);
  if (const Snapshot* snapshot = as_snapshot(&entry)) {
    const size_t position = snapshot->position;
    snapshot->segment->snapshots.erase(position);
    return;
  }
  const auto& segment = static_cast<Segment&>(entry);
  HEARTH_CHECK(segment.children.empty() && segment.snapshots.empty());
  auto& siblings = segment.parent->children;
  auto place = siblings.lower_bound({segment.begin, segment.tokens[0]});
  while (place->second != &segment) ++place;
  siblings.erase(place);
  segments_.erase(name.id);
}

std::vector<Owner> Tree::owners_of(const Snapshot& snapshot) const {
  std::vector<Owner> owners = {{snapshot.conversation(), snapshot.owner.person}};
  for (auto [share, end] = claims.shares.equal_range(snapshot.name.id); share != end; ++share) {
    if (share->second.conversation != snapshot.conversation()) owners.push_back(share->second);
  }
  return owners;
}

Entry* Tree::find(const store::Name& name) {
  const auto found = entries_.find(name);
  return found == entries_.end() ? nullptr : found->second;
}

std::vector<Hash> Tree::identities() const {
  std::vector<Hash> identities;
  for (const auto& [identity, root] : roots_) {
    if (!root.children.empty()) identities.push_back(identity);
  }
  return identities;
}

}  // namespace hearth::cache
