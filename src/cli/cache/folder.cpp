#include "cli/cache/folder.h"

#include "api/dialects/dialect.h"
#include "api/json/conversations.h"
#include "cache/cache.h"
#include "cli/terminal/inert_text.h"

namespace hearth::cli {
namespace {

void list(std::span<const service::ConversationRow> rows, cache::Cache& cache, const ConversationOptions& asked) {
  if (asked.json) return fmt::print("{}\n", api::dump(api::conversations_json(rows, asked.titles)));
  const store::Store& store = cache.store();
  constexpr std::string_view kRow = "{:<8}  {:<16}  {:>7}  {:>9}  {:>10}  {:<12}  {:<12}  {}{}\n";
  if (!rows.empty()) fmt::print(kRow, "ID", "MODEL", "TOKENS", "SNAPSHOTS", "SIZE", "LAST USED", "CLIENT", "", "TITLE");
  for (const service::ConversationRow& row : rows) {
    const auto shown = [](const std::string& text) { return text.empty() ? "-" : inert_line(text); };
    fmt::print(kRow, row.id.hex().substr(0, 8), shown(row.about.model), row.cached_tokens, row.snapshots,
               format_size(row.bytes), format_age(store.now() - row.used), shown(row.about.client),
               row.pinned ? "(pinned) " : "", shown(asked.titles ? row.about.title : ""));
  }
  const store::Usage usage = store.usage();
  fmt::print("{} conversations, {} snapshots, {} set-aside files; {} in {}\n", rows.size(), cache.stats().snapshots,
             usage.set_aside_files, format_size(usage.bytes), store.folder().string());
}

Result<> change(CacheAction action, service::Conversations& conversations, const store::Store& store,
                const ConversationOptions& asked) {
  const auto row = conversations.find(asked.id);
  if (!row) return fail("{}; `hearth cache ls` lists them", row.error().message);
  const std::string_view verb = action == CacheAction::rm ? "delete" : action == CacheAction::pin ? "pin" : "unpin";
  std::string warning(action == CacheAction::rm ? service::deletion_warning(*row) : "");
  if (!store.owned()) {
    const auto answer = ask_json(asked.remote, fmt::format("/v1/cache/conversations/{}/{}", row->id.hex(), verb), "{}");
    if (!answer)
      return fail("the folder is in use, so its server must {} the conversation, but {}", verb, answer.error().message);
    warning = inert_line(models::text_of(models::member(*answer, "warning")));
  } else if (action == CacheAction::rm) {
    conversations.remove(*row);
  } else {
    conversations.pin(*row, action == CacheAction::pin);
  }
  fmt::print("{}{} {}{}{}\n", verb, action == CacheAction::rm ? "d" : "ned", row->id.hex().substr(0, 8),
             warning.empty() ? "" : "; ", warning);
  return {};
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

Result<> tend_cache(CacheAction action, store::Options options, const ConversationOptions& asked) {
  // Only `prune` applies the limits. Its zero is a size, and not the server's "no disk".
  const bool prunes = action == CacheAction::prune;
  options.capacity = prunes ? std::max<uint64_t>(options.capacity, 1) : uint64_t{1} << 62;
  if (!prunes) options.expiry = 0;
  options.min_free = 0;
  options.read_only = true;
  store::Store store(options);
  std::error_code error;
  if (!std::filesystem::exists(store.folder(), error) && !error) {
    if (action >= CacheAction::pin) return fail("there is no cache in {}", options.cache_dir.string());
    fmt::print("{}\n", asked.json ? api::dump(api::conversations_json({}, true))
                                  : "there is no cache in " + options.cache_dir.string());
    return {};
  }
  if (action != CacheAction::ls) {
    const auto acquired = store.acquire();
    if (!acquired && (prunes || action == CacheAction::clear))
      return fail("{}; nothing was changed", acquired.error().message);
  }

  const uint64_t before = store.usage().bytes;
  if (action == CacheAction::clear) {
    store.clear();
  } else {
    if (prunes) {
      store.remove_set_aside(true);
      store.expire({store::Kind::weights});
    }
    // No server with this capacity has a larger journal. It does not grow here, so the state may have all the rest.
    chat::Journal journal(store, chat::journal_share(options.capacity));
    if (action != CacheAction::verify) journal.load();
    cache::Cache cache(store, {.ram_bytes = cache::least_ram({}), .disk_reserve = journal.bytes()});
    cache.set_pinned(journal.pinned_threads());
    cache.load();
    if (action == CacheAction::verify) return verify(cache, store);
    service::Conversations conversations(cache, journal, PersonId::anyone());
    if (action >= CacheAction::pin) return change(action, conversations, store, asked);
    if (action == CacheAction::ls) list(conversations.list(asked.search), cache, asked);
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
