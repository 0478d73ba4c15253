// Decides when the cache and the journal go to disk, and reads them again when the store has changed under them.
// For the model's thread.
#pragma once

#include "cache/cache.h"
#include "chat/journal/journal.h"

namespace hearth::scheduler {

class Flusher {
 public:
  // What it is given must outlive it. `flush_after` is as in Policy.
  Flusher(store::Store& store, cache::Cache& cache, chat::Journal& journal, double flush_after)
      : store_(store), cache_(cache), journal_(journal), flush_after_(flush_after) {}

  // There is something for the next idle flush to write.
  void changed() { dirty_ = true; }
  // Counts compute, and returns whether so much is unsaved that it is time to flush.
  bool computed(double seconds) { return (unsaved_seconds_ += seconds) >= flush_after_; }
  // Starts the writes, without waiting.
  void flush(cache::Flush scope);
  // No request has run for this long.
  void idle(double seconds);
  // Takes over a folder that has become free, and finds out about deleted files before new state comes to depend on
  // them. Returns whether either happened.
  bool reload_if_store_changed();
  // Forgets all state and the journal, but for what running jobs hold.
  Result<> clear();
  // Returns once everything is on disk.
  void shut_down();

 private:
  store::Store& store_;
  cache::Cache& cache_;
  chat::Journal& journal_;
  const double flush_after_;
  double unsaved_seconds_ = 0;
  bool dirty_ = false;
  bool reload_due_ = false;  // stays set if a reload runs out of memory
  Stopwatch since_upkeep_;
};

}  // namespace hearth::scheduler
