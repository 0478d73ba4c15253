#include "cli/cache/folder.h"

#include "cache/cache.h"
#include "chat/prompt/journal.h"

namespace hearth::cli {
namespace {

// One row for each conversation: the path to a snapshot that has none beyond it.
void list(cache::Cache& cache, store::Store& store) {
  std::vector<cache::Ranked> tips = cache.snapshots();
  std::erase_if(tips, [](const cache::Ranked& ranked) { return !ranked.leaf; });
  std::ranges::stable_sort(tips, std::greater(), &cache::Ranked::used);
  constexpr std::string_view kRow = "{:<8}  {:<8}  {:>7}  {:>9}  {:>10}  {}\n";
  if (!tips.empty()) fmt::print(kRow, "ID", "MODEL", "TOKENS", "SNAPSHOTS", "SIZE", "LAST USED");
  for (const cache::Ranked& tip : tips) {
    const cache::Path path = cache::Tree::path_to(*tip.snapshot);
    uint64_t bytes = 0;
    for (const auto& step : path.steps) bytes += step.segment->disk_bytes;
    for (const cache::Snapshot* snapshot : path.snapshots) bytes += snapshot->disk_bytes;
    fmt::print(kRow, tip.snapshot->name.id.hex().substr(0, 8), tip.identity.hex().substr(0, 8), path.length,
               path.snapshots.size(), format_size(bytes), format_age(store.now() - tip.used));
  }
  const store::Usage usage = store.usage();
  fmt::print("{} conversations, {} snapshots, {} set-aside files; {} in {}\n", tips.size(), cache.stats().snapshots,
             usage.set_aside_files, format_size(usage.bytes), store.folder().string());
}

Result<> verify(cache::Cache& cache, store::Store& store) {
  const size_t problems = store.list({store::Kind::journal, store::Kind::weights}).damaged;
  const size_t entries = cache.stats().segments + cache.stats().snapshots;
  cache.verify();
  std::string found;
  const auto rejects = cache.stats().rejects;
  for (size_t i = 0; i < rejects.size(); ++i) {
    const size_t count = rejects[i] + (i == static_cast<size_t>(cache::Reject::damaged) ? problems : 0);
    if (count > 0) found += fmt::format("{}{} {}", found.empty() ? "" : ", ", count, cache::kRejectNames[i]);
  }
  if (!found.empty()) {
    return fail("found {}; {}", found,
                store.owned() ? "damaged files were set aside, and their state will be computed again"
                              : "nothing was changed, since the folder is in use or read-only");
  }
  fmt::print("all {} entries are sound\n", entries);
  return {};
}

}  // namespace

std::string format_age(int64_t seconds) {
  if (seconds < kHour) return fmt::format("{} min ago", std::max<int64_t>(seconds, 0) / kMinute);
  return seconds < 2 * kDay ? fmt::format("{} h ago", seconds / kHour) : fmt::format("{} days ago", seconds / kDay);
}

Result<> tend_cache(CacheAction action, store::Options options) {
  // Only `prune` applies the limits. Its zero is a size, and not the server's "no disk".
  const bool prunes = action == CacheAction::prune;
  options.capacity = prunes ? std::max<uint64_t>(options.capacity, 1) : uint64_t{1} << 62;
  if (!prunes) options.expiry = 0;
  options.min_free = 0;
  options.read_only = true;
  store::Store store(options);
  std::error_code error;
  if (!std::filesystem::exists(store.folder(), error) && !error) {
    fmt::print("there is no cache in {}\n", options.cache_dir.string());
    return {};
  }
  if (action != CacheAction::ls) {
    const auto acquired = store.acquire();
    if (!acquired && action != CacheAction::verify) return fail("{}; nothing was changed", acquired.error().message);
  }

  const uint64_t before = store.usage().bytes;
  if (action == CacheAction::clear) {
    store.clear();
  } else {
    uint64_t journal_bytes = 0;
    if (prunes) {
      store.remove_set_aside(true);
      store.expire({store::Kind::weights});
      // No server with this capacity has a larger journal. It does not grow here, so the state may have all the rest.
      chat::Journal journal(store, chat::journal_share(options.capacity));
      journal.load();
      journal_bytes = journal.bytes();
    }
    cache::Cache cache(store, {.ram_bytes = cache::least_ram({}), .disk_reserve = journal_bytes});
    cache.load();
    if (action == CacheAction::verify) return verify(cache, store);
    if (action == CacheAction::ls) list(cache, store);
    if (!prunes) return {};
  }
  store.drain();
  const uint64_t left = store.usage().bytes;
  if (action == CacheAction::clear && left > 0) {
    return fail("could not remove {} from {}", format_size(left), store.folder().string());
  }
  fmt::print("removed {}; {} left in {}\n", format_size(before - left), format_size(left), store.folder().string());
  return {};
}

}  // namespace hearth::cli
