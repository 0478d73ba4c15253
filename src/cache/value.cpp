#include "cache/value.h"

#include <cmath>
#include <optional>

namespace hearth::cache {
namespace {

// A conversation that has come back even once is far likelier to come back again than a one-off request is.
constexpr double kReuseBonus = 16;
// At this age an entry is worth half. With the bonus, a live conversation outranks fresh one-offs for hours.
constexpr double kHalfValueAge = 10 * kMinute;
// An agent's tools and system text are needed again tomorrow, whatever has become of today's conversations.
constexpr double kSharedHalfValueAge = 4 * kHour;
// A few seconds of prefill on the 122B, where its snapshot alone is 149 MiB to write.
constexpr size_t kSmallRequestTokens = 1024;

// A snapshot among snapshots, with what is known of those beyond it.
struct Node {
  Ranked ranked;
  std::optional<size_t> parent;
  std::optional<size_t> heir;  // the child with the latest use
  uint32_t children = 0;
  uint32_t reuse = 0;
  size_t tip = 0;             // the position at the end of the line of heirs
  size_t base = 0;            // where this line of heirs begins
  size_t reused = 0;          // the position of the nearest one up to here that a request has started from
  size_t undemoted = 0;       // the position of the nearest one up to here that has not lost its place on disk
  bool saved_beyond = false;  // a snapshot beyond it is on disk
  bool goes_on = false;       // its own conversation has a snapshot just beyond it
  double best_beyond = 0;
};

// Parents come before their children.
std::vector<Node> snapshot_forest(Tree& tree) {
  std::vector<Node> nodes;
  for (const Hash& identity : tree.identities()) {
    std::vector<std::pair<Segment*, std::optional<size_t>>> pending = {{&tree.root(identity), std::nullopt}};
    while (!pending.empty()) {
      auto [segment, above] = pending.back();
      pending.pop_back();
      auto child = segment->children.begin();
      for (auto& [position, snapshot] : segment->snapshots) {
        for (; child != segment->children.end() && child->first.first < position; ++child) {
          pending.emplace_back(child->second, above);
        }
        nodes.push_back({.ranked = {.snapshot = &snapshot, .identity = identity, .used = snapshot.used},
                         .parent = above,
                         .reuse = snapshot.reuse,
                         .tip = position});
        above = nodes.size() - 1;
      }
      for (; child != segment->children.end(); ++child) pending.emplace_back(child->second, above);
    }
  }
  return nodes;
}

// Marks the ends of the pinned conversations, the latest first, for as long as each person's share lasts. A pin beyond
// the share is refused, but a conversation can grow after it was pinned.
void mark_pinned(const Tree& tree, std::vector<Node>& nodes) {
  if (tree.claims.pinned.empty()) return;
  std::vector<std::pair<Ranked*, PersonId>> ends;
  for (Node& node : nodes) {
    for (const Owner& owner : tree.owners_of(*node.ranked.snapshot)) {
      const bool goes_on = node.goes_on && owner.conversation == node.ranked.snapshot->conversation();
      if (!goes_on && tree.is_pinned(owner.conversation)) ends.emplace_back(&node.ranked, owner.person);
    }
  }
  std::ranges::stable_sort(ends, std::greater(), [](const auto& end) { return end.first->used; });
  std::map<PersonId, std::pair<uint64_t, std::unordered_set<const Entry*>>> taken;
  for (const auto& [ranked, person] : ends) {
    auto& [bytes, counted] = taken[person];
    std::vector<const Entry*> more = {ranked->snapshot};
    for (const Segment* at = ranked->snapshot->segment; at->parent != nullptr && !counted.contains(at); at = at->parent)
      more.push_back(at);
    uint64_t with_more = bytes;
    for (const Entry* entry : more) with_more += counted.contains(entry) ? 0 : entry->disk_bytes;
    if (person.is_named() && with_more > tree.pin_share) continue;
    ranked->pinned = true;
    bytes = with_more;
    counted.insert(more.begin(), more.end());
  }
}

double token_bytes_of(const Snapshot& snapshot) {
  return static_cast<double>(snapshot.segment->bytes) / snapshot.segment->tokens.size();
}

// What a snapshot is worth. The cache evicts the lowest value first.
//
//   density(n) = the KV bytes of n tokens / (those bytes + the snapshot's bytes)
//   weight     = 1 if it was never reused, and else 16 * (1 + log2(reuses))
//   freshness  = 1 / (1 + age / 10 minutes), or with 4 hours for a shared prefix that was reused
//   gap        = the tokens since the snapshot before it
//
//   the end of a conversation:  density(the tokens since it branched off) * weight * freshness
//   a shared prefix:            density(gap) * weight * freshness
//   any other:                  density(gap) * gap / (gap + the tokens to the end) * sqrt(weight) * freshness
double value_of(const Node& node, size_t previous, UnixTime now) {
  const Snapshot& snapshot = *node.ranked.snapshot;
  // The share of the bytes that is KV, and so stands for time saved, if the snapshot spares `tokens` tokens.
  const double token_bytes = token_bytes_of(snapshot);
  const auto density = [&](double tokens) {
    return tokens * token_bytes / (tokens * token_bytes + snapshot.disk_bytes);
  };

  const bool shared = snapshot.retention == Retention::shared;
  const double reuse = shared && node.children > 1 ? std::max(node.reuse, node.children - 1) : node.reuse;
  const double weight = reuse == 0 ? 1 : kReuseBonus * (1 + std::log2(reuse));
  const double half_value_age = shared && reuse > 0 ? kSharedHalfValueAge : kHalfValueAge;
  const double freshness = 1 / (1 + std::max<double>(0, now - node.ranked.used) / half_value_age);
  const double gap = snapshot.position - previous;

  if (node.ranked.leaf) return density(snapshot.position - node.base) * weight * freshness;
  if (shared) return density(gap) * weight * freshness;
  // Inside a conversation a snapshot serves only an edit. Their spacing grows with the distance from the tip.
  const double nearness = gap / (gap + (node.tip - snapshot.position));
  return density(gap) * nearness * std::sqrt(weight) * freshness;
}

}  // namespace

std::vector<Ranked> rank(Tree& tree, UnixTime now) {
  std::vector<Node> nodes = snapshot_forest(tree);
  const auto position_above = [&](const Node& node) {
    return node.parent ? nodes[*node.parent].ranked.snapshot->position : 0;
  };
  const auto written = [](const Node& node) { return node.ranked.snapshot->disk == Entry::Disk::written; };

  for (size_t i = nodes.size(); i-- > 0;) {
    Node& node = nodes[i];
    node.ranked.leaf = node.children == 0;
    if (!node.parent) continue;
    Node& parent = nodes[*node.parent];
    parent.goes_on = parent.goes_on || parent.ranked.snapshot->conversation() == node.ranked.snapshot->conversation();
    node.ranked.parent = parent.ranked.snapshot;
    ++parent.children;
    parent.ranked.superseded =
        parent.ranked.superseded || node.ranked.superseded || node.ranked.snapshot->retention >= Retention::tip;
    parent.reuse = std::max(parent.reuse, node.reuse);
    parent.saved_beyond = parent.saved_beyond || node.saved_beyond || written(node);
    parent.ranked.used = std::max(parent.ranked.used, node.ranked.used);
    if (!parent.heir || node.ranked.used > nodes[*parent.heir].ranked.used) {
      parent.heir = i;
      parent.tip = node.tip;
    }
  }
  mark_pinned(tree, nodes);
  for (size_t i = 0; i < nodes.size(); ++i) {
    Node& node = nodes[i];
    node.base = node.parent && nodes[*node.parent].heir == i ? nodes[*node.parent].base : position_above(node);
    // Snapshots that are only in RAM will be gone after a restart, so they close no gap between those on disk.
    const Snapshot& snapshot = *node.ranked.snapshot;
    const size_t undemoted_above = node.parent ? nodes[*node.parent].undemoted : 0;
    node.undemoted = snapshot.demoted ? undemoted_above : snapshot.position;
    node.reused = node.reuse > 0 ? snapshot.position : node.parent ? nodes[*node.parent].reused : 0;
    // Where the KV is the larger part, leaving the snapshot out would save little.
    const size_t own_tokens = node.tip - node.reused;
    node.ranked.small_one_off = !node.ranked.pinned && node.reuse == 0 && own_tokens < kSmallRequestTokens &&
                                own_tokens * token_bytes_of(snapshot) < snapshot.bytes;
    node.ranked.value = value_of(node, snapshot.demoted ? position_above(node) : undemoted_above, now);
    if (node.ranked.pinned) node.ranked.value = INFINITY;
  }

  std::vector<Ranked> ranking;
  ranking.reserve(nodes.size());
  for (size_t i = nodes.size(); i-- > 0;) {
    Node& node = nodes[i];
    // A conversation's last snapshot on disk is all that a crash would leave of the ones beyond it.
    if (written(node) && !node.saved_beyond) node.ranked.value = std::max(node.ranked.value, node.best_beyond);
    if (node.parent) {
      double& best = nodes[*node.parent].best_beyond;
      best = std::max({best, node.best_beyond, node.ranked.value});
    }
    ranking.push_back(node.ranked);
  }
  std::ranges::stable_sort(ranking, {}, &Ranked::value);
  return ranking;
}

}  // namespace hearth::cache
