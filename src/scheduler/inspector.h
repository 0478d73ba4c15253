#pragma once

#include "scheduler/job.h"

namespace hearth::scheduler {

// Answers questions about the cache. For the scheduler's thread. What it is given must outlive it.
class Inspector {
 public:
  Inspector(cache::Cache& cache, chat::Journal& journal, const engine::Vocabulary& vocabulary, bool excerpts)
      : cache_(cache), journal_(journal), vocabulary_(vocabulary), excerpts_(excerpts) {}

  // Why a prompt starts no later than it does, if it should have. Leaves the seconds to the caller. Changes nothing.
  std::optional<Explanation> explain(const Request& request, const chat::Prompt& prompt, const Start& start);
  // Parents first.
  std::vector<SnapshotNode> snapshots(std::span<const engine::Slot> slots);

 private:
  cache::Cache& cache_;
  chat::Journal& journal_;
  const engine::Vocabulary& vocabulary_;
  const bool excerpts_;
};

}  // namespace hearth::scheduler
