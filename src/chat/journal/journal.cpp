#include "chat/journal/journal.h"

#include <ranges>

#include "chat/journal/migration.h"

namespace hearth::chat {
namespace {

// A migrated file is on disk twice until its new form is durable, and the store may be nearly full.
constexpr size_t kMigratedAtOnce = 256;

}  // namespace

// The journal must not fill before the state does. A request that adds n tokens costs it about 5 KiB and 12 bytes a
// token, and costs the state at least its KV. So a 128th is enough once requests add 28 tokens on average at the 122B's
// 24 KiB a token, 60 at the 0.8B's 12 KiB, and 340 at the 3.4 KiB of its q4_0. A small store gives a larger part.
uint64_t journal_share(uint64_t store_capacity) {
  return std::max(store_capacity / 128, std::min(store_capacity / 16, 64 * kMiB));
}

void Journal::load() {
  ReadFiles read = read_journal_files(store_.list({store::Kind::journal}).files);
  for (const Hash& id : read.useless) store_.remove({store::Kind::journal, id});
  const bool migrates = std::ranges::any_of(read.files, [](const auto& file) { return !file.replaces.empty(); });
  std::ranges::stable_sort(read.files, {}, &JournalFiles::File::used);
  std::unique_lock lock(mutex_);
  files_.load(std::move(read.files));
  while (migrates && files_.tend(kMigratedAtOnce) > 0) {
    lock.unlock();
    store_.drain();
    lock.lock();
  }
}

void Journal::add(Entry entry) {
  const std::lock_guard lock(mutex_);
  files_.add(std::move(entry));
}

void Journal::tend() {
  const std::lock_guard lock(mutex_);
  files_.tend(SIZE_MAX);
}

void Journal::clear() {
  const std::lock_guard lock(mutex_);
  files_.clear();
}

uint64_t Journal::bytes() const {
  const std::lock_guard lock(mutex_);
  return files_.bytes();
}

Exchanges Journal::ancestry(const Hash& id) {
  const UnixTime now = store_.now();
  const std::lock_guard lock(mutex_);
  Exchanges found;
  // The limit ends a circle of parents, which only a forged file could make.
  for (auto file = files_.find(id); file && (*file)->exchange() != nullptr && found.size() < files_.size();
       file = files_.find(found.back()->parent)) {
    files_.use(*file, now);
    found.emplace_back((*file)->entry, (*file)->exchange());
  }
  return found;
}

RecordedTurns Journal::use_turns(const Hash& key, const std::function<bool(const RecordedTurn&)>& wanted) {
  const UnixTime now = store_.now();
  const std::lock_guard lock(mutex_);
  RecordedTurns found;
  for (const JournalFiles::Place& place : files_.find(By::turn, key) | std::views::reverse) {
    RecordedTurn turn = turn_at(place);
    if (!wanted(turn)) continue;
    files_.use(place.file, now);
    found.push_back(std::move(turn));
  }
  return found;
}

std::shared_ptr<const Preamble> Journal::use_preamble(const Hash& hash) {
  const std::lock_guard lock(mutex_);
  const std::span places = files_.find(By::preamble, hash);
  if (places.empty()) return nullptr;
  files_.use(places.back().file, store_.now());
  return preamble_at(places.back());
}

std::optional<bool> Journal::use_verdict(const Hash& key) {
  const std::lock_guard lock(mutex_);
  const std::span places = files_.find(By::verdict, key);
  if (places.empty()) return std::nullopt;
  files_.use(places.back().file, store_.now());
  return places.back().file->exchange()->verdicts[places.back().index].kept;
}

Exchanges Journal::exchanges(By by, const Hash& key) const {
  const std::lock_guard lock(mutex_);
  Exchanges found;
  for (const auto& [file, index] : files_.find(by, key) | std::views::reverse) {
    if (file->exchange() != nullptr) found.emplace_back(file->entry, file->exchange());
  }
  return found;
}

Exchanges Journal::replies_since(const Hash& author, uint64_t& cursor, size_t most_tokens) const {
  const std::lock_guard lock(mutex_);
  const std::span places = files_.find(By::author, author);
  Exchanges found;
  size_t tokens = 0;
  for (const auto& [file, index] : places | std::views::reverse) {
    tokens += file->exchange()->reply->turn.tokens.size();
    if (file->sequence <= cursor || tokens > most_tokens) break;
    found.emplace_back(file->entry, file->exchange());
  }
  if (!places.empty()) cursor = std::max(cursor, places.back().file->sequence);
  return found;
}

RecordedTurns Journal::turns(const Hash& key) const {
  const std::lock_guard lock(mutex_);
  RecordedTurns found;
  std::ranges::transform(files_.find(By::turn, key) | std::views::reverse, std::back_inserter(found), turn_at);
  return found;
}

RecordedTurns Journal::related_turns(const Hash& hash, size_t most) const {
  const std::lock_guard lock(mutex_);
  const std::span places = files_.find(By::origin, hash);
  RecordedTurns found;
  std::ranges::transform(places.last(std::min(most, places.size())) | std::views::reverse, std::back_inserter(found),
                         turn_at);
  return found;
}

std::shared_ptr<const Preamble> Journal::preamble(const Hash& hash) const {
  const std::lock_guard lock(mutex_);
  const std::span places = files_.find(By::preamble, hash);
  return places.empty() ? nullptr : preamble_at(places.back());
}

RecordedTurns Journal::openings(UnixTime since, size_t most,
                                const std::function<bool(const StoredTurn&)>& wanted) const {
  const std::lock_guard lock(mutex_);
  RecordedTurns found;
  for (const JournalFiles::File& file : files_.by_use() | std::views::reverse) {
    if (file.used < since || found.size() == most) break;
    const Exchange* exchange = file.exchange();
    if (!file.live || exchange == nullptr) continue;
    const auto first = std::ranges::find(exchange->turns, 0U, [](const StoredTurn& turn) { return turn.origin.depth; });
    if (first != exchange->turns.end() && first->origin.tools_end > 0 && wanted(*first))
      found.push_back({{file.entry, &*first}, exchange});
  }
  return found;
}

std::shared_ptr<const Preamble> Journal::preamble_at(const JournalFiles::Place& place) {
  return {place.file->entry, &preambles_of(*place.file->entry)[place.index].preamble};
}

RecordedTurn Journal::turn_at(const JournalFiles::Place& place) {
  const std::span turns = turns_of(*place.file->entry);
  const Exchange* exchange = place.file->exchange();
  const bool is_reply = place.index == turns.size() && exchange != nullptr && exchange->reply;
  return {{place.file->entry, is_reply ? &exchange->reply->turn : &turns[place.index]}, exchange};
}

}  // namespace hearth::chat
