// The conversations that a store holds, as their users know them: to list, search, pin and delete. Safe from any
// thread.
#pragma once

#include "cache/cache.h"
#include "chat/journal/journal.h"
#include "chat/journal/search.h"

namespace hearth::service {

// A conversation of the journal, or a raw prompt's branch of the cache, with the state that it has.
struct ConversationRow : chat::StoredConversation {
  size_t cached_tokens = 0;
  size_t snapshots = 0;
  uint64_t bytes = 0;
  uint64_t pin_bytes = 0;  // of state, that a pin keeps
  bool pinned = false;
  bool raw = false;                     // its id is that of its last snapshot
  std::vector<chat::Sighting> matches;  // one for each word of a search
};

// A thread as the shared tier has it.
struct PublishedThread {
  chat::Thread thread;
  size_t cached_tokens = 0;
  uint64_t bytes = 0;  // of its latest state
};

// What its deletion leaves behind. Empty if nothing.
std::string_view deletion_warning(const ConversationRow& row);

class Conversations {
 public:
  // The cache and the journal must outlive it. It knows only the conversations that `reader` may see.
  Conversations(cache::Cache& cache, chat::Journal& journal, const PersonId& reader,
                std::vector<PublishedThread> published = {})
      : cache_(cache), journal_(journal), reader_(reader), published_(std::move(published)) {}

  // The latest first. Each word of `search` must be in it, in any case.
  std::vector<ConversationRow> list(std::string_view search = "") const;
  // By the start of its id.
  Result<ConversationRow> find(std::string_view id) const;
  // Fails if to pin it would take a named reader beyond their share.
  Result<> check_pin(const ConversationRow& row) const;

  // These return once the change is on disk.
  void pin(const std::unordered_set<Hash>& threads, bool pinned);
  Result<> remove(const ConversationRow& row);
  // For threads that another replica has deleted.
  Result<> remove_as_told(const std::unordered_set<Hash>& threads);

 private:
  // `raw` are those of the threads that have no tombstone.
  Result<> erase(const std::unordered_set<Hash>& threads, const std::unordered_set<Hash>& raw);

  cache::Cache& cache_;
  chat::Journal& journal_;
  const PersonId reader_;
  const std::vector<PublishedThread> published_;
};

}  // namespace hearth::service
