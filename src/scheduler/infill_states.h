// The snapshots from which an editor's next keystroke goes on. They are few, stay in RAM and never reach the cache.
// They have no KV, so one is of use only while a slot still holds its tokens. For the model's thread.
#pragma once

#include <list>

#include "base/marks.h"
#include "base/people.h"
#include "engine/context.h"

namespace hearth::scheduler {

class InfillStates {
 public:
  explicit InfillStates(uint64_t snapshot_bytes) : snapshot_bytes_(snapshot_bytes) {}

  // False for a model of attention alone, whose slots can be cut anywhere.
  bool needs_snapshots() const { return snapshot_bytes_ > 0; }
  // The last place to which a slot that holds these tokens can be taken back.
  size_t reach(TokenSpan tokens, Group group) const;
  // Gives `slot` the state after `tokens`, which must end at such a place of `source`. A failure leaves it empty.
  void resume(engine::Slot& slot, const engine::Slot& source, TokenSpan tokens, Group group) const;

  // Makes the snapshots that serve these marks the last to be dropped.
  void use(TokenSpan tokens, std::span<const Mark> marks, Group group);
  void save(engine::Slot& slot, Group group);
  void clear() { snapshots_.clear(); }

 private:
  struct Snapshot {
    Tokens tokens;
    Group group;
    Bytes bytes;
  };
  using Snapshots = std::list<Snapshot>;

  Snapshots::const_iterator deepest(TokenSpan tokens, Group group) const;

  const uint64_t snapshot_bytes_;
  Snapshots snapshots_;  // the last used comes last
};

}  // namespace hearth::scheduler
