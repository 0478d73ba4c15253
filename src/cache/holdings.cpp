#include "cache/holdings.h"

#include "cache/value.h"

namespace hearth::cache {
namespace {

std::vector<Ranked> deepest_first(Tree& tree, UnixTime now) {
  std::vector<Ranked> all = rank(tree, now);
  std::ranges::stable_sort(all, std::greater(), [](const Ranked& ranked) { return ranked.snapshot->position; });
  return all;
}

bool has_unused_end(const Segment& segment) {
  return !segment.snapshots.contains(segment.end()) &&
         segment.children.lower_bound({segment.end(), INT32_MIN}) == segment.children.end();
}

}  // namespace

std::unordered_map<Hash, Holding> holdings(Tree& tree, UnixTime now) {
  std::unordered_map<Hash, Holding> found;
  std::unordered_map<Hash, std::unordered_set<const Entry*>> counted;
  for (const Ranked& ranked : deepest_first(tree, now)) {
    Snapshot& snapshot = *ranked.snapshot;
    if (snapshot.owner.conversation == Hash() && !ranked.leaf) continue;
    std::unordered_set<const Entry*>& entries = counted[snapshot.conversation()];
    Holding& holding =
        found.try_emplace(snapshot.conversation(), Holding{snapshot.owner.person, ranked.identity, snapshot.position})
            .first->second;
    holding.has_end = holding.has_end || ranked.leaf;
    holding.used = std::max(holding.used, snapshot.used);
    if (entries.contains(&snapshot)) continue;
    const Path path = Tree::path_to(snapshot);
    for (const Path::Step& step : path.steps)
      holding.bytes += entries.insert(step.segment).second ? step.segment->disk_bytes : 0;
    for (const Snapshot* each : path.snapshots) {
      if (!entries.insert(each).second) continue;
      holding.bytes += each->disk_bytes;
      ++holding.snapshots;
    }
  }
  return found;
}

void remove_holdings(Tree& tree, Tiers& tiers, UnixTime now, const std::unordered_set<Hash>& conversations,
                     const std::function<bool(const Hash&)>& known) {
  std::unordered_set<const Snapshot*> above_survivor;
  std::unordered_set<const Snapshot*> above_victim;
  std::vector<store::Name> victims;
  std::set<std::pair<size_t, store::Name>, std::greater<>> segments;  // the deepest first
  for (const Ranked& ranked : deepest_first(tree, now)) {
    const Snapshot* snapshot = ranked.snapshot;
    const bool is_theirs = conversations.contains(snapshot->conversation()) ||
                           (above_victim.contains(snapshot) && !known(snapshot->conversation()));
    const bool goes = is_theirs && !above_survivor.contains(snapshot);
    (goes ? above_victim : above_survivor).insert(ranked.parent);
    if (!goes) continue;
    victims.push_back(snapshot->name);
    for (const Segment* at = snapshot->segment; at->parent != nullptr && segments.emplace(at->begin, at->name).second;)
      at = at->parent;
  }
  for (const store::Name& name : victims) tiers.drop(*tree.find(name));
  for (const auto& [begin, name] : segments) {
    auto* segment = static_cast<Segment*>(tree.find(name));
    if (segment != nullptr && has_unused_end(*segment)) tiers.drop(*segment);
  }
}

}  // namespace hearth::cache
