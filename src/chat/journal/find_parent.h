// Whose conversation a request is. Two conversations can have the same messages and still differ in what the model saw:
// in their reasoning, their system text and their notes. So a request is lent only what the exchanges that it continues
// have left, and it continues one only on evidence. docs/design/cache.md gives the rules. Safe from any thread.
#pragma once

#include "chat/journal/evidence.h"
#include "chat/journal/journal.h"

namespace hearth::chat {

// The exchanges that a request continues.
struct Lineage {
  // Whether the request may use a turn of this exchange's prompt, or with `written` its reply.
  bool owns(const Exchange* exchange, bool written) const;

  Hash conversation;    // zero for a new one
  Exchanges ancestors;  // oldest first, so the last is the parent
  Exchanges siblings;   // which continue the parent too, and may be earlier attempts at this request
  size_t input = 0;     // the index of the first message of the request's own Input
  // By each ancestor's id: whether the request's history holds that very exchange's reply.
  std::unordered_map<Hash, bool> has_reply;
};

// What a request is compared by. All of it must outlive the search.
struct Question {
  const Conversation& conversation;
  const History& history;
  const engine::Vocabulary& vocabulary;
  // How well an earlier preamble could stand for the request's own. Nothing if that would take too long to find out.
  std::function<std::optional<Fit>(const Hash& preamble)> fit_of;
  // With this, a conversation that has dropped its interrupted first reply still owns it.
  bool restores_interrupted = false;
};

// Changes nothing in the journal but the times of last use.
Lineage find_parent(const Question& question, Journal& journal);

}  // namespace hearth::chat
