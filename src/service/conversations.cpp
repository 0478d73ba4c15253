#include "service/conversations.h"

#include "base/text.h"

namespace hearth::service {
namespace {

constexpr size_t kShortestId = 4;

}  // namespace

std::string_view deletion_warning(const ConversationRow& row) {
  return row.journalled ? "" : "if release 0.1 stored it, its text is still in the journal until the cache is cleared";
}

// `with_raw` adds a row for each branch of the cache that the journal does not know.
std::vector<ConversationRow> Conversations::with_state(std::vector<chat::StoredConversation> journalled,
                                                       bool with_raw) const {
  const std::unordered_map<Hash, cache::Holding> holdings = cache_.holdings();
  std::vector<ConversationRow> rows;
  rows.reserve(journalled.size());
  for (chat::StoredConversation& conversation : journalled) rows.push_back({std::move(conversation), 0, 0, true});
  const std::unordered_set<Hash> pinned = journal_.pinned_threads();
  for (const auto& [id, holding] : holdings) {
    // One without an end is a prefix that a deleted conversation was the first to save.
    if (!with_raw || !holding.has_end || journal_.has_thread(id)) continue;
    rows.push_back({{.id = id,
                     .threads = {id},
                     .about = {.model = holding.identity.hex().substr(0, 8), .tokens = holding.tokens},
                     .person = holding.person,
                     .pinned = pinned.contains(id)}});
  }
  std::erase_if(rows, [&](const ConversationRow& row) { return !reader_.sees(row.person); });
  for (ConversationRow& row : rows) {
    for (const Hash& thread : row.threads) {
      const auto held = holdings.find(thread);
      if (held == holdings.end()) continue;
      if (thread == row.id) row.cached_tokens = held->second.tokens;
      row.snapshots += held->second.snapshots;
      row.bytes += held->second.bytes;
      row.used = std::max(row.used, held->second.used);
    }
  }
  return rows;
}

std::vector<ConversationRow> Conversations::list(std::string_view search) const {
  std::vector<ConversationRow> rows = with_state(journal_.conversations(search), trim(search).empty());
  std::ranges::sort(rows, std::greater(),
                    [](const ConversationRow& row) { return std::tuple(row.used, row.order, row.id); });
  return rows;
}

Result<ConversationRow> Conversations::find(std::string_view id) const {
  std::vector<ConversationRow> rows;
  if (id.size() >= kShortestId) rows = with_state(journal_.conversations_starting(id), true);
  std::erase_if(rows, [&](const ConversationRow& row) { return !row.journalled && !row.id.hex().starts_with(id); });
  if (rows.size() == 1) return std::move(rows[0]);
  return fail("{} an id that starts with {:.40}", rows.empty() ? "no conversation has" : "several conversations have",
              id);
}

void Conversations::pin(const ConversationRow& row, bool pinned) {
  for (const Hash& thread : row.threads) journal_.set_pinned(thread, pinned);
  cache_.set_pinned(journal_.pinned_threads());
  cache_.flush(cache::Flush::idle);
  cache_.store().drain();
}

void Conversations::remove(const ConversationRow& row) {
  for (const Hash& thread : row.threads) journal_.remove(thread);
  cache_.set_pinned(journal_.pinned_threads());
  cache_.remove_holdings(row.threads, [&](const Hash& thread) { return journal_.has_thread(thread); });
  // Nobody can tell whose these are.
  cache_.store().remove_set_aside(true);
  cache_.store().drain();
}

}  // namespace hearth::service
