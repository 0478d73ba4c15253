// What a process keeps on disk, whichever model it serves: the store, the journal and the state in it, and the shared
// tier. Safe from any thread.
#pragma once

#include "chat/journal/journal.h"
#include "explain/stats.h"
#include "service/options.h"
#include "shared/tier.h"

namespace hearth::service {

// Fails, having changed nothing, if the store or the bucket does not go with the key, or with the lack of one.
Result<> check_seals(const Options& options);

// It outlives a Service, and can be given to several.
class Storage {
 public:
  // Takes the folder, if it is free, and reads the journal.
  explicit Storage(const Options& options);

  store::Store& store() { return store_; }
  chat::Journal& journal() { return journal_; }
  // The part of the store that is kept for the journal.
  uint64_t journal_budget() const { return journal_budget_; }
  const std::shared_ptr<cache::CacheCore>& cache_core() const { return core_; }
  // Of no model: for what concerns all of them.
  cache::Cache& cache() { return cache_; }
  void add_to(explain::Stats& stats);
  // May be null.
  shared::Tier* shared() { return shared_ ? &*shared_ : nullptr; }

 private:
  store::Store store_;
  const uint64_t journal_budget_;
  chat::Journal journal_;
  const std::shared_ptr<cache::CacheCore> core_;
  cache::Cache cache_{core_, {.ram_bytes = UINT64_MAX}};
  std::optional<shared::Tier> shared_;
};

// The most that the store can hold: --cache-size may be `unlimited`, and the volume is not.
uint64_t disk_budget(const store::Options& options);

}  // namespace hearth::service
