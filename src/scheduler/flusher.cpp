#include "scheduler/flusher.h"

#include "scheduler/claims.h"

namespace hearth::scheduler {
namespace {

// Leaves two seconds for the writes, of the five after which a kill must lose nothing.
constexpr double kIdleFlush = 3;
// How often an idle server retries the disk and looks for expired entries.
constexpr double kUpkeep = 10;

}  // namespace

bool Flusher::reload_if_store_changed() {
  reload_due_ = store_.refresh() || reload_due_;
  if (!reload_due_) return false;
  journal_.load();
  load_cache(cache_, journal_);
  reload_due_ = false;
  dirty_ = true;
  return true;
}

void Flusher::flush(cache::Flush scope) {
  reload_if_store_changed();
  journal_.tend();
  cache_.flush(scope);
  unsaved_seconds_ = 0;
}

void Flusher::idle(double seconds) {
  if (seconds < kIdleFlush || (!dirty_ && since_upkeep_.seconds() < kUpkeep)) return;
  cache_.expire();
  flush(cache::Flush::idle);
  dirty_ = false;
  since_upkeep_ = {};
}

Result<> Flusher::clear() {
  reload_if_store_changed();
  if (store_.options().capacity > 0 && !store_.owned()) {
    return fail("cannot clear {}, since it is read-only or another Hearth process is using it",
                store_.folder().string());
  }
  cache_.clear();
  journal_.clear();
  cache_.set_claims([&] { return journal_.claims(); });
  cache_.settle();
  return {};
}

void Flusher::shut_down() {
  // The last flush must know which of the earlier writes have failed.
  store_.drain();
  flush(cache::Flush::all);
  cache_.settle();
}

}  // namespace hearth::scheduler
