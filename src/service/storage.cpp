#include "service/storage.h"

#include "base/platform.h"
#include "service/memory_plan.h"

namespace hearth::service {
namespace {

// The journal's part is kept free of state, so on a volume that is short of space it is a share of what is there.
uint64_t journal_budget_for(const Options& options, const store::Store& store) {
  const Machine machine{usable_memory()};
  if (options.store.capacity == 0) return journal_bytes(machine, 0, options.cache_ram);
  const uint64_t room = store.room_for({store::Kind::segment, store::Kind::snapshot, store::Kind::journal});
  // Even with no room at all, conversations go on from RAM.
  const uint64_t stored = std::max({room, store.usage().bytes, kGiB});
  return std::min(journal_bytes(machine, disk_budget(options.store), options.cache_ram), chat::journal_share(stored));
}

}  // namespace

Storage::Storage(const Options& options)
    : store_(options.store), journal_budget_(journal_budget_for(options, store_)), journal_(store_, journal_budget_) {
  journal_.load();
}

uint64_t disk_budget(const store::Options& options) {
  std::error_code error;
  const uint64_t volume = std::filesystem::space(nearest_existing(options.cache_dir), error).capacity;
  return error || volume == 0 ? options.capacity : std::min(options.capacity, volume);
}

}  // namespace hearth::service
