// What one file of the journal holds, and its bytes. See docs/design/store-format.md. Plain values, for any thread.
#pragma once

#include <variant>

#include "base/bytes.h"
#include "base/marks.h"
#include "chat/journal/exchange.h"

namespace hearth::chat {

// Turns and preambles that a conversation has in common with others, and whose own exchange is on another machine or
// has been deleted.
struct SharedText {
  Hash conversation;
  std::vector<StoredTurn> turns;
  std::vector<StoredPreamble> preambles;
};

// A history that a client refers to by an id, and does not send again. It is a chain of items, so two responses of one
// conversation share their start.
struct StoredResponse {
  struct Item {
    Hash key;
    Hash before;  // zero for the first
    std::string text;
  };

  Hash conversation;
  Hash key;                 // response_key()
  Hash last;                // of its items
  std::vector<Item> items;  // those that the journal lacked
};

// Keeps a conversation from eviction and expiry.
struct Pin {
  Hash conversation;
  std::vector<StoredPreamble> preambles;  // a copy of what it saw last, since that may be in another one's file
};

// Stands in the place of a deleted conversation, so that nothing writes it back.
struct Tombstone {
  Hash conversation;
  bool settled = false;  // the shared tier, if there is one, is known to have nothing of it
};

// The conversation ends on a snapshot that another one saved.
struct Share {
  Hash conversation;
  PersonId person = PersonId::anyone();
  Hash snapshot;
};

// State that went with another conversation's deletion, and is to be computed again.
struct Rewarm {
  Hash conversation;
  LostState lost;
};

// The index of each kind is stored.
using Entry = std::variant<Exchange, SharedText, StoredResponse, Pin, Tombstone, Share, Rewarm>;

Hash conversation_of(const Entry& entry);
// Empty for a kind that has none. An exchange's reply is not among the turns.
std::span<const StoredTurn> turns_of(const Entry& entry);
std::span<const StoredPreamble> preambles_of(const Entry& entry);
// That of its file. An exchange keeps it as its reply grows, and a tombstone as it is settled.
Hash id_of(const Entry& entry);

Bytes encode_entry(const Entry& entry);
// Whether the bytes claim to be what encode_entry() writes.
bool is_entry(ByteSpan bytes);
// Nothing if they are not.
std::optional<Entry> decode_entry(ByteSpan bytes);

}  // namespace hearth::chat
