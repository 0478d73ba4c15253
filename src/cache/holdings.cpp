#include "cache/holdings.h"

namespace hearth::cache {

Outline outline_of(Tree& tree) {
  Outline outline;
  outline.nodes.reserve(tree.entries().size());
  outline.uses.reserve(tree.entries().size() - tree.segment_count());
  for (const Hash& identity : tree.identities()) {
    std::vector<std::pair<const Segment*, size_t>> pending = {{&tree.root(identity), Outline::kNone}};
    while (!pending.empty()) {
      auto [segment, above] = pending.back();
      pending.pop_back();
      const auto add = [&](const Entry& entry, size_t position, size_t before) {
        outline.nodes.push_back({before, entry.disk_bytes, position});
        return outline.nodes.size() - 1;
      };
      above = add(*segment, 0, above);
      auto child = segment->children.begin();
      for (const auto& [position, snapshot] : segment->snapshots) {
        for (; child != segment->children.end() && child->first.first < position; ++child)
          pending.emplace_back(child->second, above);
        above = add(snapshot, position, above);
        for (const Owner& owner : tree.owners_of(snapshot)) {
          const bool raw = snapshot.owner.conversation == Hash() && owner.conversation == snapshot.name.id;
          outline.uses.push_back({above, owner, identity, snapshot.used, raw});
        }
      }
      for (; child != segment->children.end(); ++child) pending.emplace_back(child->second, above);
    }
  }
  return outline;
}

std::unordered_map<Hash, Holding> holdings(const Outline& outline) {
  const std::vector<Outline::Node>& nodes = outline.nodes;
  std::vector<bool> leads_on(nodes.size());
  for (size_t i = nodes.size(); i-- > 0;) {
    if (nodes[i].above != Outline::kNone && (leads_on[i] || nodes[i].position > 0)) leads_on[nodes[i].above] = true;
  }
  // The deepest first, so that each walk to the root can end where an earlier one has been.
  std::vector<Outline::Use> uses = outline.uses;
  std::ranges::sort(uses, std::greater(), [&](const Outline::Use& use) {
    return std::pair(use.owner.conversation, nodes[use.node].position);
  });

  std::unordered_map<Hash, Holding> found;
  std::vector<Hash> counted_for(nodes.size());
  for (const auto& [node, owner, identity, used, raw] : uses) {
    if (raw && leads_on[node]) continue;
    Holding& holding =
        found.try_emplace(owner.conversation, Holding{owner.person, identity, nodes[node].position, raw}).first->second;
    holding.has_end = holding.has_end || !leads_on[node];
    holding.used = std::max(holding.used, used);
    for (size_t at = node; at != Outline::kNone && counted_for[at] != owner.conversation; at = nodes[at].above) {
      counted_for[at] = owner.conversation;
      const bool is_snapshot = nodes[at].position > 0;
      holding.bytes += nodes[at].bytes;
      holding.pin_bytes += at == node || !is_snapshot ? nodes[at].bytes : 0;
      holding.snapshots += is_snapshot ? 1 : 0;
    }
  }
  return found;
}

}  // namespace hearth::cache
