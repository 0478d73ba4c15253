// What the journal keeps of one request, so that a later one can be shown to continue it. Plain values.
#pragma once

#include "chat/prompt/history.h"
#include "chat/prompt/journal.h"

namespace hearth::chat {

// A reply in the forms that are compared with what a client sends back.
struct ReplyText {
  static ReplyText of(const Message& reply);

  std::string reasoning;
  std::string answer;  // the content, and then a hash of each call, so that a reply that was cut is a prefix
};

// What a message in the history says about a past request's reply.
enum class Match {
  none,
  possible,  // it could be the start of that reply, but is too short to tell
  edited,    // it has that reply's reasoning, and another answer
  start,
  whole,
  call_id,
};

struct PastRequest {
  static PastRequest decode(const Record& record);
  // That of the request which a record was journalled with. Empty if it is not known.
  static Caller caller_of(const Record& record);
  Record encode() const;
  // The owner of its reply's records. Those of its prompt belong to `id`.
  Hash reply_id() const;
  // `hashes` and `text` are those of `returned`.
  Match match(const Message& returned, const History::ReplyHashes& hashes, const ReplyText& text) const;
  // The preamble that the client sent, or one that differs from it only in ids.
  const Hash& sent_preamble() const { return told != Hash() ? told : preamble; }

  Hash id;
  Hash history;    // History::keys of its messages
  Hash reasoning;  // History::reasoning of its messages
  Caller caller;

  Hash conversation;               // the id of its first request
  Hash parent;                     // the request that it continues, or zero
  bool has_parents_reply = false;  // false where its history lacks that reply, or may hold another's
  bool as_sent = false;            // its prompt owes nothing to any sampled reply or earlier system text
  bool uses_unowned = false;       // its conversation began under a release that gave records no owner

  Hash prompt;       // of its tokens
  Hash preamble;     // the one that the model saw
  std::string note;  // on its preamble, that the stabiliser added to it
  // The client's own preamble, once the notes have had to state more than ids. The next note starts from it.
  Hash told;
  std::string message_note;  // on earlier messages, that the stabiliser added to it
  // The earlier notes that lost lines in this request, as they now read, by their own request's number of messages.
  std::map<size_t, std::string> revised_notes;

  bool answered = false;  // the model wrote something
  bool complete = false;
  bool interrupted = false;
  Hash reply_meaning;
  Hash reply_reasoning;
  ReplyText reply;
  std::vector<std::string> call_ids;
};

}  // namespace hearth::chat
