// How the Journal forgets a conversation, and keeps what others have in common with it.
#include "chat/journal/journal.h"

namespace hearth::chat {

bool Journal::has_entries(const Hash& thread) const {
  const std::lock_guard lock(mutex_);
  return !files_.find(By::conversation, thread).empty();
}

bool Journal::is_deleted(const Hash& thread) const {
  const std::lock_guard lock(mutex_);
  return !files_.find(By::tombstone, thread).empty();
}

std::unordered_set<Hash> Journal::unsettled_deletions() const {
  const std::lock_guard lock(mutex_);
  std::unordered_set<Hash> threads;
  for (const Hash& thread : files_.keys(By::tombstone)) {
    if (!std::get<Tombstone>(*files_.find(By::tombstone, thread).back().file->entry).settled) threads.insert(thread);
  }
  return threads;
}

Exchanges Journal::deleted_exchanges() const {
  const std::lock_guard lock(mutex_);
  Exchanges found;
  for (const Hash& thread : files_.keys(By::tombstone)) {
    for (const auto& [file, index] : files_.find(By::conversation, thread)) {
      if (file->exchange() != nullptr) found.emplace_back(file->entry, file->exchange());
    }
  }
  return found;
}

void Journal::erase_deleted() {
  const std::lock_guard lock(mutex_);
  std::unordered_set<Hash> deleted;
  for (const Hash& thread : files_.keys(By::tombstone)) {
    if (!files_.find(By::conversation, thread).empty()) deleted.insert(thread);
  }
  if (deleted.empty()) return;
  hand_on_shared_text(deleted);
  for (const Hash& thread : deleted) {
    while (!files_.find(By::conversation, thread).empty())
      files_.erase(files_.find(By::conversation, thread).back().file);
  }
}

// A system text or a turn of plain text is stored only by the first conversation to have it. Each that a deleted one
// stored goes to a survivor whose prompts had it too.
void Journal::hand_on_shared_text(const std::unordered_set<Hash>& deleted) {
  const auto is_doomed = [&](const JournalFiles::Place& place) {
    return deleted.contains(conversation_of(*place.file->entry));
  };
  std::vector<SharedText> heirs;
  std::unordered_set<Hash> passed;
  // The pinned first, since their files are never evicted.
  std::vector<Hash> threads = files_.keys(By::conversation);
  std::ranges::partition(threads, [&](const Hash& thread) { return !files_.find(By::pin, thread).empty(); });
  for (const Hash& thread : threads) {
    if (deleted.contains(thread)) continue;
    SharedText heir{thread};
    for (const auto& [file, index] : files_.find(By::conversation, thread)) {
      const Exchange* exchange = file->exchange();
      if (exchange == nullptr) continue;
      for (const Hash& hash : {exchange->briefing.preamble, exchange->briefing.told}) {
        const std::span places = files_.find(By::preamble, hash);
        if (!places.empty() && passed.insert(hash).second && std::ranges::all_of(places, is_doomed))
          heir.preambles.push_back({hash, *preamble_at(places[0])});
      }
      for (Hash key = exchange->key; !files_.find(By::turn, key).empty() && passed.insert(key).second;) {
        const std::span places = files_.find(By::turn, key);
        const auto is_shared = [](const JournalFiles::Place& place) { return turn_at(place)->shared; };
        const auto stays_shared = [&](const JournalFiles::Place& place) {
          return is_shared(place) && !is_doomed(place);
        };
        const auto shared = std::ranges::find_if(places, is_shared);
        if (shared != places.end() && std::ranges::none_of(places, stays_shared))
          heir.turns.push_back(*turn_at(*shared).turn);
        key = turn_at(places[0])->origin.parent;
      }
    }
    if (!heir.turns.empty() || !heir.preambles.empty()) heirs.push_back(std::move(heir));
  }
  for (SharedText& heir : heirs) files_.add(std::move(heir));
}

}  // namespace hearth::chat
