#include "scheduler/infill_states.h"

#include "base/log.h"

namespace hearth::scheduler {
namespace {

// The three marks of one prompt, and one more. On the 122B they take 596 MiB.
constexpr size_t kMostInfillSnapshots = 4;

}  // namespace

InfillStates::Snapshots::const_iterator InfillStates::deepest(TokenSpan tokens, Group group) const {
  auto best = snapshots_.end();
  for (auto at = snapshots_.begin(); at != snapshots_.end(); ++at) {
    if (at->group != group || common_prefix(at->tokens, tokens) < at->tokens.size()) continue;
    if (best == snapshots_.end() || at->tokens.size() > best->tokens.size()) best = at;
  }
  return best;
}

size_t InfillStates::reach(TokenSpan tokens, Group group) const {
  if (!needs_snapshots()) return tokens.size();
  const auto found = deepest(tokens, group);
  return found == snapshots_.end() ? 0 : found->tokens.size();
}

void InfillStates::resume(engine::Slot& slot, const engine::Slot& source, TokenSpan tokens, Group group) const {
  const ByteSpan bytes = needs_snapshots() ? ByteSpan(deepest(tokens, group)->bytes) : ByteSpan();
  const auto resumed = slot.begin_restore(tokens, source, tokens.size()).and_then([&] {
    return slot.load_snapshot(tokens.size(), bytes);
  });
  if (!resumed) log::warn("an infill starts from nothing: {}", resumed.error().message);
}

void InfillStates::use(TokenSpan tokens, std::span<const Mark> marks, Group group) {
  for (const Mark& mark : marks) {
    const auto found = deepest(tokens.first(mark.position), group);
    if (found != snapshots_.end()) snapshots_.splice(snapshots_.end(), snapshots_, found);
  }
}

void InfillStates::save(engine::Slot& slot, Group group) {
  if (reach(slot.tokens(), group) == slot.tokens().size()) return;
  if (snapshots_.size() == kMostInfillSnapshots) snapshots_.pop_front();
  Snapshot snapshot{slot.tokens(), group, Bytes(snapshot_bytes_)};
  if (slot.save_snapshot(snapshot.bytes)) snapshots_.push_back(std::move(snapshot));
}

}  // namespace hearth::scheduler
