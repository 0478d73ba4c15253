// The Journal's conversations: to list and to pin, and what the cache must know of them.
#include "chat/journal/journal.h"

namespace hearth::chat {

std::optional<Thread> Journal::thread_of(const Hash& id) const {
  if (!files_.find(By::tombstone, id).empty()) return std::nullopt;
  Thread thread{.id = id, .order = UINT64_MAX};
  for (const auto& [file, index] : files_.find(By::conversation, id)) {
    thread.bytes += file->cost;
    const Exchange* exchange = file->exchange();
    if (exchange == nullptr) continue;
    thread.exchanges.emplace_back(file->entry, exchange);
    thread.used = std::max(thread.used, file->used);
    thread.order = std::min(thread.order, file->sequence);
    for (const Hash& hash : {exchange->briefing.preamble, exchange->briefing.told}) {
      const std::span places = files_.find(By::preamble, hash);
      if (!places.empty() && !thread.preambles.contains(hash)) thread.preambles[hash] = preamble_at(places.back());
    }
  }
  return thread.exchanges.empty() ? std::nullopt : std::optional(std::move(thread));
}

std::vector<Thread> Journal::threads(const PersonId& reader) const {
  std::unique_lock lock(mutex_);
  const std::vector<Hash> ids = files_.keys(By::conversation);
  lock.unlock();
  std::vector<Thread> found;
  for (const Hash& id : ids) {
    lock.lock();
    std::optional<Thread> thread = thread_of(id);
    lock.unlock();
    if (thread && reader.sees(thread->caller().person)) found.push_back(std::move(*thread));
  }
  return found;
}

bool Journal::has_thread(const Hash& thread) const {
  const std::lock_guard lock(mutex_);
  return files_.find(By::tombstone, thread).empty() &&
         std::ranges::any_of(files_.find(By::conversation, thread),
                             [](const JournalFiles::Place& place) { return place.file->exchange() != nullptr; });
}

void Journal::set_pinned(const Hash& thread, bool pinned) {
  Pin pin{thread};
  if (const Exchanges own = exchanges(By::conversation, thread); !own.empty()) {
    const Hash& seen = own[0]->briefing.preamble;
    if (const auto text = preamble(seen)) pin.preambles.push_back({seen, *text});
  }
  const std::lock_guard lock(mutex_);
  while (!files_.find(By::pin, thread).empty()) files_.erase(files_.find(By::pin, thread).back().file);
  if (pinned) files_.add(std::move(pin));
}

Claims Journal::claims() const {
  const std::lock_guard lock(mutex_);
  Claims claims;
  for (const Hash& thread : files_.keys(By::pin)) claims.pinned.insert(thread);
  for (const Hash& thread : files_.keys(By::tombstone)) claims.deleted.insert(thread);
  for (const Hash& thread : files_.keys(By::share)) {
    for (const auto& [file, index] : files_.find(By::share, thread)) {
      const auto& share = std::get<Share>(*file->entry);
      if (!claims.deleted.contains(thread)) claims.shares.emplace(share.snapshot, Owner{thread, share.person});
    }
  }
  return claims;
}

std::vector<std::shared_ptr<const Rewarm>> Journal::rewarms() const {
  const std::lock_guard lock(mutex_);
  std::vector<Hash> threads = files_.keys(By::rewarm);
  std::ranges::partition(threads, [&](const Hash& thread) { return !files_.find(By::pin, thread).empty(); });
  std::vector<std::shared_ptr<const Rewarm>> found;
  for (const Hash& thread : threads) {
    for (const auto& [file, index] : files_.find(By::rewarm, thread))
      found.emplace_back(file->entry, &std::get<Rewarm>(*file->entry));
  }
  return found;
}

void Journal::remove_rewarm(const Rewarm& rewarm) {
  const Hash id = id_of(rewarm);
  const std::lock_guard lock(mutex_);
  if (const auto file = files_.find(id)) files_.erase(*file);
}

}  // namespace hearth::chat
