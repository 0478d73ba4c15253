#include "service/conversations.h"

#include "scheduler/claims.h"
#include "service/trace_folder.h"

namespace hearth::service {
namespace {

constexpr size_t kShortestId = 4;

using Holdings = std::unordered_map<Hash, cache::Holding>;

// The state that a thread has here, or else in the shared tier.
void add_state(ConversationRow& row, const Hash& thread, const Holdings& holdings,
               const std::unordered_map<Hash, const PublishedThread*>& published) {
  size_t cached = 0;
  uint64_t bytes = 0;
  uint64_t pin_bytes = 0;
  if (const auto held = holdings.find(thread); held != holdings.end()) {
    cached = held->second.tokens;
    bytes = held->second.bytes;
    pin_bytes = held->second.pin_bytes;
    row.snapshots += held->second.snapshots;
    row.used = std::max(row.used, held->second.used);
  }
  if (const auto shared = published.find(thread); shared != published.end()) {
    cached = std::max(cached, shared->second->cached_tokens);
    bytes = std::max(bytes, shared->second->bytes);
    pin_bytes = std::max(pin_bytes, shared->second->bytes);
  }
  if (thread == row.id) row.cached_tokens = cached;
  row.bytes += bytes;
  row.pin_bytes += pin_bytes;
}

}  // namespace

std::string_view deletion_warning(const ConversationRow& row) {
  return row.raw ? "if release 0.1 stored it, its text is still in the journal until the cache is cleared" : "";
}

std::vector<ConversationRow> Conversations::list(std::string_view search) const {
  const Claims claims = journal_.claims();
  std::vector<chat::Thread> threads = journal_.threads(reader_);
  std::unordered_map<Hash, const PublishedThread*> published;
  for (const PublishedThread& each : published_) {
    if (claims.deleted.contains(each.thread.id) || !reader_.sees(each.thread.caller().person)) continue;
    threads.push_back(each.thread);
    published[each.thread.id] = &each;
  }
  std::unordered_set<Hash> journalled;
  for (const chat::Thread& thread : threads) journalled.insert(thread.id);

  chat::WordSearch words(search);
  std::vector<ConversationRow> rows;
  for (chat::StoredConversation& conversation : chat::group_threads(std::move(threads))) {
    auto matches = words.empty() ? std::vector<chat::Sighting>() : words.find_in(conversation);
    if (matches) rows.emplace_back(ConversationRow{std::move(conversation)}).matches = std::move(*matches);
  }
  const Holdings holdings = cache_.holdings();
  for (const auto& [id, holding] : holdings) {
    // One without an end is a prefix that a deleted conversation was the first to save.
    if (!words.empty() || !holding.has_end || journalled.contains(id) || claims.deleted.contains(id) ||
        !reader_.sees(holding.person))
      continue;
    const chat::About about{.model = holding.identity.hex().substr(0, 8), .tokens = holding.tokens};
    rows.emplace_back(ConversationRow{{.id = id, .about = about, .person = holding.person}}).raw = holding.raw;
  }
  for (ConversationRow& row : rows) {
    row.bytes = row.journal_bytes;
    for (const Hash& thread : row.thread_ids()) {
      row.pinned = row.pinned || claims.pinned.contains(thread);
      add_state(row, thread, holdings, published);
    }
  }
  std::ranges::sort(rows, std::greater(),
                    [](const ConversationRow& row) { return std::tuple(row.used, row.order, row.id); });
  return rows;
}

Result<ConversationRow> Conversations::find(std::string_view id) const {
  std::vector<ConversationRow> rows = id.size() >= kShortestId ? list() : std::vector<ConversationRow>();
  std::erase_if(rows, [&](const ConversationRow& row) {
    return std::ranges::none_of(row.thread_ids(), [&](const Hash& thread) { return thread.hex().starts_with(id); });
  });
  if (rows.size() == 1) return std::move(rows[0]);
  return fail("{} an id that starts with {:.40}", rows.empty() ? "no conversation has" : "several conversations have",
              id);
}

Result<> Conversations::check_pin(const ConversationRow& row) const {
  if (!row.person.is_named() || row.pinned) return {};
  uint64_t state = row.pin_bytes;
  uint64_t text = row.journal_bytes;
  for (const ConversationRow& other : list()) {
    if (!other.pinned || other.person != row.person) continue;
    state += other.pin_bytes;
    text += other.journal_bytes;
  }
  for (const auto& [taken, share, what] :
       {std::tuple(state, cache_.pin_share(), "cache"), {text, journal_.pin_share(), "journal"}}) {
    if (taken <= share) continue;
    return fail("with this one, the person's pins would keep {} of the {}, and their share is {}; unpin another first",
                format_size(taken), what, format_size(share));
  }
  return {};
}

void Conversations::pin(const std::unordered_set<Hash>& threads, bool pinned) {
  for (const Hash& thread : threads) journal_.set_pinned(thread, pinned);
  cache_.set_claims([&] { return journal_.claims(); });
  cache_.flush(cache::Flush::idle);
  cache_.store().drain();
}

Result<> Conversations::remove(const ConversationRow& row) {
  // The same raw prompt may come again under the same id, so it gets no tombstone.
  if (row.raw) {
    journal_.set_pinned(row.id, false);
    return erase({row.id}, {row.id});
  }
  for (const Hash& thread : row.thread_ids()) journal_.add(chat::Tombstone{thread});
  return erase(row.thread_ids(), {});
}

Result<> Conversations::remove_as_told(const std::unordered_set<Hash>& threads) {
  // What this replica has, it may have published since the other one cleared the bucket.
  for (const Hash& thread : threads) journal_.add(chat::Tombstone{thread, !journal_.has_entries(thread)});
  return erase(threads, {});
}

Result<> Conversations::erase(const std::unordered_set<Hash>& threads, const std::unordered_set<Hash>& raw) {
  store::Store& store = cache_.store();
  Result<> untraced = erase_traces(store.options().cache_dir, threads);
  // Once the tombstones are durable, the next start completes whatever is cut short.
  store.drain();
  const uint64_t failures = store.usage().removal_failures;
  scheduler::erase_deleted(cache_, journal_, raw);
  // Nobody can tell whose these are.
  store.remove_set_aside(true);
  store.drain_removals();
  if (store.usage().removal_failures == failures) return untraced;
  return fail("some of its files could not be removed from {}; the next start tries again", store.folder().string());
}

}  // namespace hearth::service
