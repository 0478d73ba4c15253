// What a process keeps on disk, whichever model it serves: the store, and the journal in it. Safe from any thread.
#pragma once

#include "chat/prompt/journal.h"
#include "service/options.h"

namespace hearth::service {

// It outlives a Service, and can be given to the next. Two cannot use it at once, since each model's cache evicts from
// the whole store.
class Storage {
 public:
  // Takes the folder, if it is free, and reads the journal.
  explicit Storage(const Options& options);

  store::Store& store() { return store_; }
  chat::Journal& journal() { return journal_; }
  // The part of the store that is kept for the journal.
  uint64_t journal_budget() const { return journal_budget_; }

 private:
  store::Store store_;
  const uint64_t journal_budget_;
  chat::Journal journal_;
};

// The most that the store can hold: --cache-size may be `unlimited`, and the volume is not.
uint64_t disk_budget(const store::Options& options);

}  // namespace hearth::service
