#include "cli/cache/folder.h"

#include "api/dialects/dialect.h"
#include "api/json/conversations.h"
#include "cache/cache.h"
#include "cli/chat/saved_chat.h"
#include "cli/terminal/inert_text.h"
#include "io/curl.h"
#include "scheduler/claims.h"
#include "service/trace_folder.h"
#include "store/sealing.h"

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
    for (const chat::Sighting& match : asked.titles ? std::span(row.matches) : std::span<const chat::Sighting>()) {
      fmt::print("{:10}{}, turn {}: {}\n", "", match.place, match.turn, inert_line(match.excerpt));
    }
  }
  const store::Usage usage = store.usage();
  fmt::print("{} conversations, {} snapshots, {} set-aside files; {} in {}\n", rows.size(), cache.stats().snapshots,
             usage.set_aside_files, format_size(usage.bytes), store.folder().string());
}

std::string_view verb_of(CacheAction action) {
  return action == CacheAction::rm ? "delete" : action == CacheAction::pin ? "pin" : "unpin";
}

// Returns the id of the conversation, and a warning that may be empty.
Result<std::pair<std::string, std::string>> change_conversation(CacheAction action,
                                                                const Result<service::ConversationRow>& row,
                                                                service::Conversations& conversations,
                                                                const store::Store& store,
                                                                const ConversationOptions& asked) {
  if (store.owned()) {
    if (!row) return fail("{}; `hearth cache ls` lists them", row.error().message);
    if (action != CacheAction::rm) conversations.pin(row->thread_ids(), action == CacheAction::pin);
    if (action == CacheAction::rm) HEARTH_TRY(conversations.remove(*row));
    return std::pair(row->id.hex(), std::string(action == CacheAction::rm ? service::deletion_warning(*row) : ""));
  }
  // The server may know it from another replica.
  const std::string id = row ? row->id.hex() : io::url_escape(asked.id);
  const auto answer = ask_json(asked.remote, fmt::format("/v1/cache/conversations/{}/{}", id, verb_of(action)), "{}");
  if (!answer)
    return fail("the folder is in use, so its server must {} the conversation, but {}", verb_of(action),
                answer.error().message);
  return std::pair(models::text_of(models::member(*answer, "id")),
                   inert_line(models::text_of(models::member(*answer, "warning"))));
}

Result<> change(CacheAction action, service::Conversations& conversations, const store::Store& store,
                const ConversationOptions& asked) {
  const auto row = conversations.find(asked.id);
  const auto changed = change_conversation(action, row, conversations, store, asked);
  HEARTH_TRY(changed);
  const auto& [id, warning] = *changed;
  fmt::print("{}{} {:.8}{}{}\n", verb_of(action), action == CacheAction::rm ? "d" : "ned", inert_line(id),
             warning.empty() ? "" : "; ", warning);
  if (action != CacheAction::rm) return {};
  std::unordered_set<Hash> threads = {Hash::from_hex(id).value_or(Hash())};
  chat::Exchanges exchanges;
  for (const chat::Thread& thread : row ? row->threads : std::vector<chat::Thread>()) {
    threads.insert(thread.id);
    exchanges.insert(exchanges.end(), thread.exchanges.begin(), thread.exchanges.end());
  }
  return remove_chats(asked.chat_folder, threads, exchanges).map([](const std::vector<std::string>& names) {
    for (const std::string& name : names) fmt::print("deleted the saved chat {}\n", inert_line(name));
  });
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
  if (action == CacheAction::seal) {
    return store::seal_store(options).map(
        [&](size_t count) { fmt::print("sealed {} files in {}\n", count, store::folder_of(options).string()); });
  }
  HEARTH_TRY(store::check_seal(options));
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
    HEARTH_TRY(service::erase_all_traces(options.cache_dir));
  } else {
    if (prunes) {
      store.remove_set_aside(true);
      store.expire({store::Kind::weights});
    }
    // No server with this capacity has a larger journal. It does not grow here, so the state may have all the rest.
    chat::Journal journal(store, chat::journal_share(options.capacity));
    if (action != CacheAction::verify) journal.load();
    service::erase_left_traces(store, journal);
    cache::Cache cache(store, {.ram_bytes = cache::least_ram({}), .disk_reserve = journal.bytes()});
    scheduler::load_cache(cache, journal);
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
