// The conversations that a store holds, as their users know them: to list, search, pin and delete. Safe from any
// thread.
#pragma once

#include "cache/cache.h"
#include "chat/journal/journal.h"

namespace hearth::service {

// A conversation of the journal, or a raw prompt's branch of the cache, with the state that it has.
struct ConversationRow : chat::StoredConversation {
  size_t cached_tokens = 0;
  size_t snapshots = 0;
  bool journalled = false;  // false for a raw prompt, and for what release 0.1 stored
};

// What its deletion leaves behind. Empty if nothing.
std::string_view deletion_warning(const ConversationRow& row);

class Conversations {
 public:
  // What it is given must outlive it. It knows only the conversations that `reader` may see.
  Conversations(cache::Cache& cache, chat::Journal& journal, const PersonId& reader)
      : cache_(cache), journal_(journal), reader_(reader) {}

  // The latest first. Each word of `search` must be in what was asked or answered, in any case.
  std::vector<ConversationRow> list(std::string_view search = "") const;
  // By the start of its id.
  Result<ConversationRow> find(std::string_view id) const;

  // These two return once the change is on disk.
  void pin(const ConversationRow& row, bool pinned);
  void remove(const ConversationRow& row);

 private:
  std::vector<ConversationRow> with_state(std::vector<chat::StoredConversation> journalled, bool with_raw) const;

  cache::Cache& cache_;
  chat::Journal& journal_;
  const PersonId reader_;
};

}  // namespace hearth::service
