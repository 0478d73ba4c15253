// The conversations that a store holds, as their users know them: to list, search, pin and delete. Each method takes
// the shelf's mutex. Safe from any thread.
#pragma once

#include "cache/holdings.h"
#include "chat/prompt/about.h"

namespace hearth::service {

// With the side requests and subagents that carried the same id from the client.
struct ConversationRow {
  Hash id;
  std::unordered_set<Hash> threads;  // the journal's conversations that it is made of
  chat::About about;
  Hash person;
  size_t cached_tokens = 0;
  size_t snapshots = 0;
  uint64_t bytes = 0;
  UnixTime used = 0;
  bool pinned = false;
  bool journalled = false;  // false for a raw prompt, and for what release 0.1 stored
};

// What its deletion leaves behind. Empty if nothing.
std::string_view deletion_warning(const ConversationRow& row);

class Conversations {
 public:
  // What it is given must outlive it. With a person's id, it knows only their conversations.
  Conversations(cache::Shelf& shelf, chat::Journal& journal, std::optional<Hash> person = {})
      : shelf_(shelf), journal_(journal), person_(person) {}

  // The latest first. Each word of `search` must be in what was asked or answered, in any case.
  std::vector<ConversationRow> list(std::string_view search = "") const;
  // By the start of its id.
  Result<ConversationRow> find(std::string_view id) const;

  // These two return once the change is on disk.
  void pin(const ConversationRow& row, bool pinned);
  void remove(const ConversationRow& row);

 private:
  cache::Shelf& shelf_;
  chat::Journal& journal_;
  const std::optional<Hash> person_;
};

}  // namespace hearth::service
