// Answers questions about the cache: why a prompt missed, and what the tree holds. For the model's thread.
#pragma once

#include "cache/cache.h"
#include "engine/context.h"
#include "explain/divergence.h"
#include "explain/reports.h"

namespace hearth::explain {

// What it is given must outlive it.
class MissExplainer {
 public:
  MissExplainer(cache::Cache& cache, chat::Journal& journal, const engine::Vocabulary& vocabulary, bool excerpts)
      : cache_(cache), journal_(journal), vocabulary_(vocabulary), excerpts_(excerpts) {}

  // Why a prompt starts no later than it does, if it should have. Leaves the seconds to the caller. Changes nothing.
  std::optional<Explanation> explain(const chat::Conversation& conversation, const chat::Prompt& prompt,
                                     const cache::Hit& hit);
  // What a slot holds.
  using Resident = std::pair<TokenSpan, Group>;
  // Parents first. Those of one person, or else all.
  std::vector<SnapshotNode> snapshots(std::span<const Resident> slots, const PersonId& person);

 private:
  void name_changes(const chat::Conversation& conversation, const chat::Prompt& prompt, const Divergence& divergence,
                    Explanation& miss) const;

  cache::Cache& cache_;
  chat::Journal& journal_;
  const engine::Vocabulary& vocabulary_;
  const bool excerpts_;
};

}  // namespace hearth::explain
