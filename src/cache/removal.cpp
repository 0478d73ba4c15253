#include "cache/removal.h"

#include "cache/value.h"

namespace hearth::cache {
namespace {

// A shorter run of tokens does not tell whose it is.
constexpr size_t kTellingTokens = 8;

// The position up to which anything needs a segment.
size_t needed_end(const Segment& segment) {
  return std::max(segment.snapshots.empty() ? 0 : segment.snapshots.rbegin()->first,
                  segment.children.empty() ? 0 : segment.children.rbegin()->first.first);
}

class Remover {
 public:
  Remover(Tree& tree, Tiers& tiers, const Removal& removal) : tree_(tree), tiers_(tiers), removal_(removal) {}

  void run() {
    for (const store::Name& name : doomed_snapshots()) tiers_.drop(*tree_.find(name));
    // The deepest first, since a segment that goes can leave the end of its parent unneeded.
    std::vector<std::pair<size_t, store::Name>> segments;
    for (const auto& [name, entry] : tree_.entries()) {
      if (as_snapshot(entry) == nullptr) segments.emplace_back(static_cast<Segment*>(entry)->begin, name);
    }
    std::ranges::sort(segments, std::greater());
    for (const auto& [begin, name] : segments) {
      auto* segment = static_cast<Segment*>(tree_.find(name));
      if (segment == nullptr || !has_deleted_end(*segment)) continue;
      report_losses(*segment);
      tiers_.drop(*segment);
    }
  }

 private:
  bool is_deleted(const Hash& id) const { return tree_.claims.deleted.contains(id) || removal_.raw.contains(id); }

  // A snapshot whose conversation is gone passes to another that ends there.
  void hand_on(Snapshot& snapshot) const {
    if (!tree_.claims.shares.contains(snapshot.name.id)) return;
    if (snapshot.owner.conversation == Hash() && !is_deleted(snapshot.name.id)) return;
    const std::vector<Owner> owners = tree_.owners_of(snapshot);
    const auto heir = std::ranges::find_if(owners, removal_.lives, &Owner::conversation);
    if (heir != owners.end()) snapshot.owner = *heir;
  }

  // Those of the deleted that lead to no other's, and the ownerless ones that led only to them.
  std::vector<store::Name> doomed_snapshots() {
    std::vector<Ranked> all = rank(tree_, removal_.now);
    std::ranges::stable_sort(all, std::greater(), [](const Ranked& ranked) { return ranked.snapshot->position; });
    std::unordered_set<const Snapshot*> above_survivor;
    std::unordered_set<const Snapshot*> above_victim;
    std::vector<store::Name> victims;
    for (const Ranked& ranked : all) {
      Snapshot& snapshot = *ranked.snapshot;
      hand_on(snapshot);
      const Hash& conversation = snapshot.conversation();
      const bool is_theirs =
          is_deleted(conversation) || (above_victim.contains(&snapshot) && !removal_.lives(conversation));
      const bool goes = is_theirs && !above_survivor.contains(&snapshot);
      (goes ? above_victim : above_survivor).insert(ranked.parent);
      if (!goes) continue;
      victims.push_back(snapshot.name);
      for (const auto& [segment, end] : Tree::path_to(snapshot).steps) {
        size_t& reach = reach_of_victims_[segment->name.id];
        reach = std::max(reach, end);
      }
    }
    return victims;
  }

  // Whether it ends with tokens that nothing needs, and that a deleted conversation had.
  bool has_deleted_end(const Segment& segment) const {
    const size_t needed = needed_end(segment);
    if (needed == segment.end()) return false;
    if (is_deleted(segment.writer)) return true;
    if (removal_.lives(segment.writer)) return false;
    const auto reach = reach_of_victims_.find(segment.name.id);
    if (reach != reach_of_victims_.end() && reach->second > needed) return true;
    // The snapshots that would show whose they are may have been evicted.
    const size_t count = std::min(std::max(segment.end() - needed, kTellingTokens), segment.tokens.size());
    return segment.writer == Hash() && removal_.were_deleted(TokenSpan(segment.tokens).last(count));
  }

  // The ends of the conversations that hang from it.
  void report_losses(Segment& segment) const {
    std::set<std::pair<const Snapshot*, Hash>> passed;
    std::vector<Snapshot*> lost;
    for (Entry* entry : tree_.lost_with(segment)) {
      if (Snapshot* snapshot = as_snapshot(entry)) lost.push_back(snapshot);
    }
    std::ranges::stable_sort(lost, std::greater(), &Snapshot::position);
    for (Snapshot* snapshot : lost) {
      for (const Owner& owner : tree_.owners_of(*snapshot)) {
        // A raw prompt's earlier snapshots each go by an id of their own.
        const Hash line = owner.conversation == snapshot->name.id ? Hash() : owner.conversation;
        if (is_deleted(owner.conversation) || passed.contains({snapshot, line})) continue;
        for (const Snapshot* above : Tree::path_to(*snapshot).snapshots) {
          passed.emplace(above, line);
          passed.emplace(above, Hash());
        }
        removal_.loses(recipe_for(*snapshot, owner));
      }
    }
  }

  Tree& tree_;
  Tiers& tiers_;
  const Removal& removal_;
  std::unordered_map<Hash, size_t> reach_of_victims_;  // by segment
};

}  // namespace

void remove_deleted(Tree& tree, Tiers& tiers, const Removal& removal) {
  if (!tree.claims.deleted.empty() || !tree.claims.shares.empty() || !removal.raw.empty())
    Remover(tree, tiers, removal).run();
}

}  // namespace hearth::cache
