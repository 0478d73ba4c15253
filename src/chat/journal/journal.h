// The journal: every exchange, and the conversations that they make up, in memory and in the store. Safe from any
// thread.
#pragma once

#include <mutex>

#include "chat/journal/files.h"
#include "chat/journal/threads.h"

namespace hearth::chat {

// A turn in the journal, and the exchange that it came with.
struct RecordedTurn {
  const StoredTurn* operator->() const { return turn.get(); }
  bool operator==(const RecordedTurn&) const = default;
  // Whether the model wrote it in that exchange.
  bool is_written() const { return exchange != nullptr && exchange->reply && turn.get() == &exchange->reply->turn; }
  Caller caller() const { return exchange != nullptr ? exchange->caller : Caller(); }
  // The reply that it is, if that broke off and so is no whole turn.
  const Written* unfinished() const {
    return exchange != nullptr && exchange->reply && is_written() && !exchange->reply->complete ? &*exchange->reply
                                                                                                : nullptr;
  }

  std::shared_ptr<const StoredTurn> turn;
  const Exchange* exchange = nullptr;  // may be null; it lasts as long as `turn`
};
using RecordedTurns = std::vector<RecordedTurn>;

// The part of a store of this capacity that is the journal's.
uint64_t journal_share(uint64_t store_capacity);

// Only the person who was given a response can find it.
Hash response_key(std::string_view id, const PersonId& person);

// When the journal is full, one-off requests go before conversations that have come back, and each kind by its last
// use. Lists are newest first, unless they say otherwise.
class Journal {
 public:
  // It takes at most `capacity` bytes of the store, and twice that of memory. The store must outlive it. One named
  // person may pin `pin_fraction` of that.
  Journal(store::Store& store, uint64_t capacity, double pin_fraction = 1)
      : store_(store), files_(store, capacity, static_cast<uint64_t>(pin_fraction * capacity)) {}

  // Adds what the store has, and removes what has expired.
  void load();
  // Takes the place of an entry with the same id. Nothing is added to a deleted conversation.
  void add(Entry entry);
  // Writes again what could not be written, and removes what has expired.
  void tend();
  // Forgets everything but what was deleted, and removes its files.
  void clear();
  uint64_t bytes() const;
  uint64_t pin_share() const { return files_.pin_share(); }

  // These lookups count as a use of what they return.
  // An exchange and those before it, as far back as the journal has them.
  Exchanges ancestry(const Hash& id);
  // `wanted` must not call the journal.
  RecordedTurns use_turns(const Hash& key, const std::function<bool(const RecordedTurn&)>& wanted);
  std::shared_ptr<const Preamble> use_preamble(const Hash& hash);
  // Whether a rewritten input is kept, if a request has decided that.
  std::optional<bool> use_verdict(const Hash& key);

  // These do not.
  Exchanges exchanges(By by, const Hash& key) const;
  // The newest of an author's exchanges whose replies have `most_tokens` in all, and that have come since the call that
  // last moved `cursor`. It starts at zero.
  Exchanges replies_since(const Hash& author, uint64_t& cursor, size_t most_tokens) const;
  RecordedTurns turns(const Hash& key) const;
  // The newest `most` turns whose origin has this parent or this identity.
  RecordedTurns related_turns(const Hash& hash, size_t most) const;
  std::shared_ptr<const Preamble> preamble(const Hash& hash) const;
  // The first turns that list tools, of conversations that went on, by their last use. `wanted` must not call the
  // journal.
  RecordedTurns openings(UnixTime since, size_t most, const std::function<bool(const StoredTurn&)>& wanted) const;

  // These are in conversations.cpp.
  // Those that `reader` may see, in no order. Other threads get their turn between two of them.
  std::vector<Thread> threads(const PersonId& reader) const;
  // Whether it has an exchange, and has not been deleted.
  bool has_thread(const Hash& thread) const;
  // A thread need not have an exchange: a raw prompt has only state.
  void set_pinned(const Hash& thread, bool pinned);
  Claims claims() const;
  // Those of pinned conversations first.
  std::vector<std::shared_ptr<const Rewarm>> rewarms() const;
  void remove_rewarm(const Rewarm& rewarm);

  // These are in deletion.cpp. A conversation is deleted from the moment that its Tombstone is added.
  bool has_entries(const Hash& thread) const;
  bool is_deleted(const Hash& thread) const;
  std::unordered_set<Hash> unsettled_deletions() const;
  // The exchanges of deleted conversations that erase_deleted() has yet to remove.
  Exchanges deleted_exchanges() const;
  // Removes their entries. Text that another conversation has too passes to that one.
  void erase_deleted();

  // These two are in responses.cpp. The second gives nothing when the id is unknown, or a part has expired.
  void keep_response(std::string_view id, std::span<const std::string> items, const Owner& owner);
  std::optional<std::vector<std::string>> find_response(std::string_view id, const PersonId& person);

  // These are in packing.cpp. The first gives what another machine's journal needs to go on from an exchange: its
  // whole tree, oldest first, and the text that it shares with other conversations.
  std::vector<Bytes> pack(const Hash& exchange) const;
  // What another machine needs to list and search a thread.
  std::vector<Bytes> pack_thread(const Hash& thread) const;
  // False if none of it was new.
  bool unpack(std::span<const Bytes> packed);

 private:
  static RecordedTurn turn_at(const JournalFiles::Place& place);
  static std::shared_ptr<const Preamble> preamble_at(const JournalFiles::Place& place);
  // These two need the lock.
  std::optional<Thread> thread_of(const Hash& id) const;
  void hand_on_shared_text(const std::unordered_set<Hash>& deleted);

  store::Store& store_;
  mutable std::mutex mutex_;
  JournalFiles files_;
};

}  // namespace hearth::chat
