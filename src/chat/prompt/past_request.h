// What the journal keeps of one request, so that a later one can be shown to continue it. Plain values.
#pragma once

#include "chat/prompt/journal.h"

namespace hearth::chat {

// A reply in the forms that are compared with what a client sends back.
struct ReplyText {
  static ReplyText of(const Message& reply);

  std::string reasoning;
  std::string answer;  // the content, and then a hash of each call, so that a reply that was cut is a prefix
};

struct PastRequest {
  static PastRequest decode(const Record& record);
  Record encode() const;
  // The owner of its reply's records. Those of its prompt belong to `id`.
  Hash reply_id() const;

  Hash id;
  Hash history;    // History::keys of its messages
  Hash reasoning;  // History::reasoning of its messages
  Caller caller;

  Hash parent;                     // the request that it continues, or zero
  bool has_parents_reply = false;  // false where its history lacks that reply, or may hold another's
  bool as_sent = false;            // its prompt owes nothing to any sampled reply or earlier system text
  bool uses_unowned = false;       // its conversation began under a release that gave records no owner

  Hash prompt;       // of its tokens
  Hash preamble;     // the one that the model saw
  std::string note;  // that the stabiliser added to it

  bool answered = false;  // the model wrote something
  bool complete = false;
  bool interrupted = false;
  Hash reply_meaning;
  Hash reply_reasoning;
  ReplyText reply;
  std::vector<std::string> call_ids;
};

}  // namespace hearth::chat
