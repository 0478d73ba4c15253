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
    : store_(options.store),
      journal_budget_(journal_budget_for(options, store_)),
      journal_(store_, journal_budget_),
      // One more file remembers the hash of the next new weights.
      core_(std::make_shared<cache::CacheCore>(store_, journal_budget_ + store::disk_bytes(1))) {
  journal_.load();
  cache_.set_pinned(journal_.pinned_threads());
  if (options.shared) shared_.emplace(*options.shared, store_);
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

void Storage::keep_transcript(std::string_view id, std::span<const std::string> items, const Hash& conversation,
                              const Person& person) {
  journal_.keep_response(id, items, {conversation, person.id()});
  if (!shared_) return;
  shared_->publish(
      {.keys = {chat::response_key(id, person.id())},
       .manifest = {
           .conversation = conversation, .person = person.name.value_or(""), .items = {items.begin(), items.end()}}});
}

std::optional<std::vector<std::string>> Storage::find_transcript(std::string_view id, const Person& person) {
  auto items = journal_.find_response(id, person.id());
  auto published = items || !shared_ ? std::nullopt : shared_->find(chat::response_key(id, person.id()), {});
  if (!published || published->items.empty()) return items;
  journal_.keep_response(id, published->items, {published->conversation, person.id()});
  return std::move(published->items);
}

uint64_t disk_budget(const store::Options& options) {
  std::error_code error;
  const uint64_t volume = std::filesystem::space(nearest_existing(options.cache_dir), error).capacity;
  return error || volume == 0 ? options.capacity : std::min(options.capacity, volume);
}

}  // namespace hearth::service
