// Whose conversation a request is. Two conversations can have the same messages and still differ in what the model saw:
// in their reasoning, their system text and their notes. So a request is lent only what the requests that it continues
// have left, and it continues one only on evidence. docs/cache.md gives the rules. Safe from any thread.
#pragma once

#include <functional>
#include <map>
#include <unordered_set>

#include "chat/prompt/history.h"
#include "chat/prompt/past_request.h"
#include "chat/prompt/preamble.h"

namespace hearth::chat {

// The earlier requests of one conversation.
struct Ancestry {
  // Whether the conversation may use a record that holds a reply.
  bool owns(const Record& record) const {
    return record.owner == Hash() ? uses_unowned : owners.contains(record.owner);
  }

  // These four are as in PastRequest, for the new request.
  Hash parent;
  bool has_parents_reply = false;
  bool as_sent = true;
  bool uses_unowned = false;

  Hash conversation;  // as in PastRequest; zero for a new one
  std::unordered_set<Hash> owners;
  std::vector<Hash> preambles;             // that the model saw in this conversation, in the order to try
  std::map<size_t, PastRequest> requests;  // by their number of messages
  size_t recognised = 0;  // the messages up to the last reply that some past request is known to have got
};

// Changes nothing in the journal but the times of last use. `untraceable` is as in Restored. With `restore`, a
// conversation that has dropped its interrupted first reply still owns it.
Ancestry find_ancestry(const Conversation& conversation, const History& history, const std::set<size_t>& untraceable,
                       bool restore, const std::function<Fit(const Hash& preamble)>& fit_of, Journal& journal);

}  // namespace hearth::chat
