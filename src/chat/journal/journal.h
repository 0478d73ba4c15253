// The journal: every exchange, and the conversations that they make up, in memory and in the store. Safe from any
// thread.
#pragma once

#include <mutex>

#include "chat/journal/files.h"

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

// A conversation as its person knows it: with the side requests and subagents that carried the same id from the client.
struct StoredConversation {
  Hash id;
  std::unordered_set<Hash> threads;  // the values of Exchange::conversation that it is made of
  About about;
  PersonId person = PersonId::anyone();
  uint64_t bytes = 0;
  UnixTime used = 0;
  uint64_t order = 0;  // rises with the time at which it began
  bool pinned = false;
};

// The part of a store of this capacity that is the journal's.
uint64_t journal_share(uint64_t store_capacity);

// Only the person who was given a response can find it.
Hash response_key(std::string_view id, const PersonId& person);

// When the journal is full, one-off requests go before conversations that have come back, and each kind by its last
// use. Lists are newest first, unless they say otherwise.
class Journal {
 public:
  // It takes at most `capacity` bytes of the store, and twice that of memory. The store must outlive it.
  Journal(store::Store& store, uint64_t capacity) : store_(store), files_(store, capacity) {}

  // Adds what the store has, and removes what has expired.
  void load();
  // Takes the place of an exchange with the same id.
  void add(Exchange exchange);
  // Writes again what could not be written, and removes what has expired.
  void tend();
  // Forgets everything, and removes its files.
  void clear();
  uint64_t bytes() const;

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
  RecordedTurns turns(const Hash& key) const;
  // The newest `most` turns whose origin has this parent or this identity.
  RecordedTurns related_turns(const Hash& hash, size_t most) const;
  std::shared_ptr<const Preamble> preamble(const Hash& hash) const;

  // These are in conversations.cpp.
  // In no order. Each word of `search` must be in what was asked or answered, in any case.
  std::vector<StoredConversation> conversations(std::string_view search = "") const;
  // Those with a thread whose id starts with these hex digits.
  std::vector<StoredConversation> conversations_starting(std::string_view digits) const;
  bool has_thread(const Hash& thread) const;
  std::unordered_set<Hash> pinned_threads() const;
  // A thread need not have an exchange: a raw prompt has only state.
  void set_pinned(const Hash& thread, bool pinned);
  void remove(const Hash& thread);

  // These two are in responses.cpp. The second gives nothing when the id is unknown, or a part has expired.
  void keep_response(std::string_view id, std::span<const std::string> items, const Owner& owner);
  std::optional<std::vector<std::string>> find_response(std::string_view id, const PersonId& person);

  // These two are in packing.cpp. The first gives what another machine's journal needs to go on from an exchange: its
  // whole tree, oldest first, and the text that it shares with other conversations.
  std::vector<Bytes> pack(const Hash& exchange) const;
  // False if none of it was new.
  bool unpack(std::span<const Bytes> packed);

 private:
  static RecordedTurn turn_at(const JournalFiles::Place& place);
  StoredConversation describe(const Hash& thread) const;
  const Exchange* first_exchange(const Hash& thread) const;

  store::Store& store_;
  mutable std::mutex mutex_;
  JournalFiles files_;
};

}  // namespace hearth::chat
