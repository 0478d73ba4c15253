#include "scheduler/inspector.h"

namespace hearth::scheduler {

std::optional<Explanation> Inspector::explain(const Request& /*request*/, const chat::Prompt& prompt,
                                              const Start& start) {
  if (!start.reject) return std::nullopt;
  return Explanation{.cause = start.reject == cache::Reject::other_model ? Cause::other_model : Cause::damaged,
                     .tokens = prompt.tokens.size() - start.cached};
}

std::vector<SnapshotNode> Inspector::snapshots(std::span<const engine::Slot> /*slots*/) {
  std::vector<SnapshotNode> nodes;
  for (const cache::Ranked& ranked : cache_.snapshots()) {
    const cache::Snapshot& snapshot = *ranked.snapshot;
    const cache::Path path = cache::Tree::path_to(*ranked.snapshot);
    nodes.push_back({.id = snapshot.name.id.hex(),
                     .parent = path.snapshots.size() < 2 ? "" : path.snapshots.rbegin()[1]->name.id.hex(),
                     .position = snapshot.position,
                     .in_ram = snapshot.ram != nullptr,
                     .on_disk = snapshot.disk == cache::Entry::Disk::written,
                     .bytes = snapshot.bytes,
                     .used = snapshot.used});
  }
  std::ranges::sort(nodes, {}, &SnapshotNode::position);
  return nodes;
}

}  // namespace hearth::scheduler
