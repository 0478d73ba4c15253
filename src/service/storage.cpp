#include "service/storage.h"

#include "base/platform.h"
#include "service/memory_plan.h"
#include "service/trace_folder.h"
#include "shared/sealing.h"
#include "store/sealing.h"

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

// The people's pins together leave half of the cache to all else.
double pin_fraction(const Options& options) { return 0.5 / std::max<size_t>(options.people, 1); }

}  // namespace

Result<> check_seals(const Options& options) {
  HEARTH_TRY(store::check_seal(options.store));
  if (!options.shared) return {};
  // A bucket that does not answer is asked again before the first write.
  constexpr double kPatienceSeconds = 4;
  const Stopwatch watch;
  const auto mismatch = shared::find_seal_mismatch(*options.shared, options.store.seal.get(),
                                                   [&] { return watch.seconds() < kPatienceSeconds; });
  return mismatch && *mismatch ? fail("{}: {}", options.shared->name, **mismatch) : Result<>();
}

Storage::Storage(const Options& options)
    : store_(options.store),
      journal_budget_(journal_budget_for(options, store_)),
      journal_(store_, journal_budget_, pin_fraction(options)),
      // One more file remembers the hash of the next new weights.
      core_(std::make_shared<cache::CacheCore>(store_, journal_budget_ + store::disk_bytes(1), pin_fraction(options))) {
  journal_.load();
  erase_left_traces(store_, journal_);
  if (options.shared) {
    shared_.emplace(
        *options.shared, store_, [this](const Hash& id) { return journal_.is_deleted(id); }, journal_budget_ / 4);
  }
}

void Storage::add_to(explain::Stats& stats) {
  const store::Usage usage = store_.usage();
  stats.journal_bytes = journal_.bytes();
  stats.journal_budget = journal_budget_;
  stats.disk_bytes = usage.bytes;
  stats.disk_budget = store_.options().capacity;
  stats.bytes_written = usage.bytes_written;
  stats.snapshots_written = usage.snapshots_written;
  stats.bytes_read = usage.bytes_read;
  stats.write_failures = usage.write_failures;
  stats.set_aside_files = usage.set_aside_files;
  stats.disk_writable = store_.writable();
  if (shared_) stats.shared = shared_->counts();
}

uint64_t disk_budget(const store::Options& options) {
  std::error_code error;
  const uint64_t volume = std::filesystem::space(nearest_existing(options.cache_dir), error).capacity;
  return error || volume == 0 ? options.capacity : std::min(options.capacity, volume);
}

}  // namespace hearth::service
