// Conversations as their people know them, apart from any journal: they may also come from another replica. Plain
// values, for any thread.
#pragma once

#include <unordered_set>

#include "base/bytes.h"
#include "base/clock.h"
#include "chat/journal/exchange.h"

namespace hearth::chat {

// All that has one value of Exchange::conversation.
struct Thread {
  // Nothing if the bytes have no exchange of it.
  static std::optional<Thread> unpack(const Hash& id, std::span<const Bytes> packed);
  // As entries of the journal, with the text and without the tokens.
  std::vector<Bytes> pack() const;
  // Adds what another replica knows of the same thread.
  void merge(Thread other);
  const Caller& caller() const { return exchanges.front()->caller; }

  Hash id;
  Exchanges exchanges;  // oldest first, and never empty
  std::map<Hash, std::shared_ptr<const Preamble>> preambles;
  uint64_t bytes = 0;  // in this replica's journal
  UnixTime used = 0;
  uint64_t order = 0;  // rises with the time at which it began
};

// A thread, with the side requests and subagents that carried the same id from the client.
struct StoredConversation {
  std::unordered_set<Hash> thread_ids() const;

  Hash id;
  std::vector<Thread> threads;
  About about;
  PersonId person = PersonId::anyone();
  uint64_t journal_bytes = 0;
  UnixTime used = 0;
  uint64_t order = 0;
};

// Threads with one id are merged first.
std::vector<StoredConversation> group_threads(std::vector<Thread> threads);

}  // namespace hearth::chat
