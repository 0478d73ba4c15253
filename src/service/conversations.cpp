#include "service/conversations.h"

#include <sstream>

#include "base/text.h"
#include "chat/prompt/past_request.h"

namespace hearth::service {
namespace {

using chat::Record;

constexpr size_t kShortestId = 4;

// One chain of requests.
struct Thread {
  ConversationRow row;
  chat::Caller caller;
  size_t order = 0;
  chat::Records texts;
};

std::unordered_map<Hash, Thread> journalled_threads(const chat::Journal& journal) {
  std::unordered_map<Hash, Thread> threads;
  for (const chat::Journal::File& file : journal.files()) {
    Thread& thread = threads.try_emplace(file.conversation, Thread{.order = threads.size()}).first->second;
    thread.row.bytes += file.bytes;
    for (const auto& record : file.records) {
      if (record->kind == Record::Kind::input || record->kind == Record::Kind::request) thread.texts.push_back(record);
      if (record->kind != Record::Kind::conversation || record->text.empty()) continue;
      const std::string first_title = std::exchange(thread.row.about, chat::About::decode(*record)).title;
      if (!first_title.empty()) thread.row.about.title = first_title;
      const chat::Caller caller = chat::PastRequest::caller_of(*record);
      if (!std::exchange(thread.row.journalled, true)) thread.caller = caller;
      thread.row.person = Person::is_id(caller.api_key) ? caller.api_key : Hash();
      thread.row.used = std::max(thread.row.used, file.used);
    }
  }
  return threads;
}

bool mentions(const chat::Records& texts, std::string_view search) {
  std::istringstream words(lower_case(search));
  for (std::string word; words >> word;) {
    const auto has_word = [&](const auto& record) { return lower_case(record->text).find(word) != std::string::npos; };
    if (std::ranges::none_of(texts, has_word)) return false;
  }
  return true;
}

// An agent's own thread has tools, and the request for its title, which may come first, has none.
void merge(Thread& into, Thread other) {
  if (other.row.about.has_tools && !into.row.about.has_tools) std::swap(into, other);
  into.row.threads.merge(other.row.threads);
  into.row.snapshots += other.row.snapshots;
  into.row.bytes += other.row.bytes;
  into.row.used = std::max(into.row.used, other.row.used);
  into.row.pinned = into.row.pinned || other.row.pinned;
  into.texts.insert(into.texts.end(), other.texts.begin(), other.texts.end());
}

}  // namespace

std::string_view deletion_warning(const ConversationRow& row) {
  return row.journalled ? "" : "if release 0.1 stored it, its text is still in the journal until the cache is cleared";
}

std::vector<ConversationRow> Conversations::list(std::string_view search) const {
  std::unordered_map<Hash, Thread> by_id = journalled_threads(journal_);
  std::unique_lock lock(shelf_.mutex);
  const auto holdings = cache::holdings(shelf_);
  lock.unlock();
  for (const auto& [id, holding] : holdings) {
    ConversationRow& row = by_id[id].row;
    // It is a prefix that a deleted conversation was the first to save.
    if (!row.journalled && !holding.has_end) continue;
    if (!row.journalled) row.person = holding.person;
    if (!row.journalled) row.about = {.model = holding.identity.hex().substr(0, 8), .tokens = holding.tokens};
    row.cached_tokens = holding.tokens;
    row.snapshots = holding.snapshots;
    row.bytes += holding.bytes;
    row.used = std::max(row.used, holding.used);
  }
  const std::unordered_set<Hash> pinned = journal_.pinned();
  std::vector<Thread> threads;
  for (auto& [id, thread] : by_id) {
    if (thread.row.used == 0 || (person_ && thread.row.person != person_)) continue;
    thread.row.id = id;
    thread.row.threads = {id};
    thread.row.pinned = pinned.contains(id);
    threads.push_back(std::move(thread));
  }
  std::ranges::sort(threads, {}, &Thread::order);

  std::vector<Thread> merged;
  std::map<std::tuple<Hash, Hash, Hash>, size_t> by_caller;
  for (Thread& thread : threads) {
    const auto [user, key, conversation] = thread.caller;
    const size_t place = conversation == Hash()
                             ? merged.size()
                             : by_caller.try_emplace({user, key, conversation}, merged.size()).first->second;
    if (place == merged.size()) {
      merged.push_back(std::move(thread));
    } else {
      merge(merged[place], std::move(thread));
    }
  }
  std::vector<ConversationRow> rows;
  for (auto thread = merged.rbegin(); thread != merged.rend(); ++thread) {
    if (mentions(thread->texts, search)) rows.push_back(std::move(thread->row));
  }
  std::ranges::stable_sort(rows, std::greater(), &ConversationRow::used);
  return rows;
}

Result<ConversationRow> Conversations::find(std::string_view id) const {
  std::vector<ConversationRow> rows = id.size() < kShortestId ? std::vector<ConversationRow>() : list();
  std::erase_if(rows, [&](const ConversationRow& row) {
    return std::ranges::none_of(row.threads, [&](const Hash& thread) { return thread.hex().starts_with(id); });
  });
  if (rows.size() == 1) return std::move(rows[0]);
  return fail("{} an id that starts with {:.40}", rows.empty() ? "no conversation has" : "several conversations have",
              id);
}

void Conversations::pin(const ConversationRow& row, bool pinned) {
  std::unordered_map<Hash, Hash> preambles;
  for (const chat::Journal::File& file : journal_.files()) {
    if (const auto& request = file.records[0]->request; request && row.threads.contains(file.conversation)) {
      preambles[file.conversation] = chat::PastRequest::decode(*request).preamble;
    }
  }
  for (const Hash& thread : row.threads) {
    std::vector<Record> records = {{Record::Kind::conversation, thread}, {Record::Kind::pin, thread}};
    // The system text that it saw may be in the file of another conversation, which can go.
    if (const auto preamble = journal_.peek(Record::Kind::preamble, preambles[thread])) records.push_back(*preamble);
    journal_.forget(thread, Record::Kind::pin);
    if (pinned) journal_.add(std::move(records), {});
  }
  {
    const std::lock_guard lock(shelf_.mutex);
    shelf_.tree.keep(journal_.pinned());
    shelf_.tiers.flush(cache::Flush::idle);
  }
  shelf_.store.drain();
}

void Conversations::remove(const ConversationRow& row) {
  for (const Hash& thread : row.threads) journal_.forget(thread);
  {
    const std::lock_guard lock(shelf_.mutex);
    shelf_.tree.keep(journal_.pinned());
    cache::remove_holdings(shelf_, row.threads,
                           [&](const Hash& id) { return journal_.peek(Record::Kind::conversation, id) != nullptr; });
  }
  // Nobody can tell whose these are.
  shelf_.store.remove_set_aside(true);
  shelf_.store.drain();
}

}  // namespace hearth::service
