// What the journal keeps of one request and its reply. Plain values, which never change once the journal has them.
//
// An exchange holds only what was new in it. Its parent is the exchange that it continues, and a conversation is the
// tree of those.
#pragma once

#include <map>

#include "base/state.h"
#include "base/tokens.h"
#include "chat/diff/preamble.h"
#include "chat/diff/rewrite.h"

namespace hearth::chat {

// Where a turn stood in its prompt, so that a changed prompt can be traced to the one that it replaces.
struct Origin {
  Hash parent;             // the key of the turn before it
  Hash identity;           // of its own meaning, whatever came before; zero when it has no origin
  uint32_t depth = 0;      // the turns before it
  uint32_t tools_end = 0;  // the byte offset where its list of tools ends
  Role role = Role::user;
};

// The exact tokens of one turn.
struct StoredTurn {
  Hash key;        // chained over the vocabulary, the format and the meaning of each turn up to this one
  Hash reasoning;  // the hash of a reply's reasoning, which is no part of its meaning
  Tokens tokens;
  Origin origin;
  bool shared = false;  // it serves every prompt with its key, and not only the descendants of its exchange
};

struct StoredPreamble {
  Hash hash;
  Preamble preamble;
};

// The messages that got the reply, from the last reply of an ancestor on. They can include replies that the client
// wrote.
struct Input {
  Hash sent_before;  // History::keys of the messages before them, as the client sent those
  Hash chain;        // extend_chain() over all the request's messages, as the model saw them
  std::vector<SeenMessage> messages;
};

// Whether the stabiliser keeps an earlier input that the client has rewritten. The first request to see a change
// decides, and later ones follow it, since switching between the two texts would compute all after them again.
struct Verdict {
  Hash key;  // of the input's exchange, and of the history that the client has made of it
  bool kept = false;
};

// What the model was told of the system text and the tools, and of rewritten messages.
struct Briefing {
  // The preamble that the client sent, or one that differs from it only in ids.
  const Hash& sent_preamble() const { return told != Hash() ? told : preamble; }

  Hash preamble;     // the one that the model saw
  std::string note;  // on how the client's differs, if this request added one
  // The client's own preamble, once the notes have had to state more than ids. The next note starts from it.
  Hash told;
  std::string message_note;  // on earlier messages, if this request added one
  // The earlier notes that lost lines in this request, as they now read, by their own request's number of messages.
  std::map<size_t, std::string> revised_notes;
};

// A reply in the forms that are compared with what a client sends back.
struct ReplyText {
  static ReplyText of(const Message& reply);
  std::string_view content() const { return std::string_view(answer).substr(0, answer.find('\0')); }
  size_t size() const { return reasoning.size() + answer.size(); }

  std::string reasoning;
  std::string answer;  // the content, and then a hash of each call, so that a reply that was cut is a prefix
};

// What the model wrote.
struct Written {
  TokenSpan sampled() const { return TokenSpan(turn.tokens).subspan(sampled_at.begin, sampled_at.size()); }

  StoredTurn turn;   // with its markup. A reply that is not complete has no key, and only its own tokens.
  Range sampled_at;  // in the turn's tokens
  bool thinking = false;
  bool complete = false;     // the model ended it
  bool interrupted = false;  // a client saw it break off
  Hash meaning;
  std::optional<ReplyText> text;
  std::vector<std::string> call_ids;
};

// What a list of conversations says of one.
struct About {
  std::string title;  // what the person first asked, on one line
  std::string client;
  std::string model;
  uint64_t tokens = 0;
  bool has_tools = false;
};

// Words of a conversation that only a search needs, since the rest of the exchange has them as tokens or as a hash.
struct Passage {
  Role role = Role::user;
  std::string text;
};

struct Exchange {
  Hash id;
  Hash parent;                     // zero for a root
  bool has_parents_reply = false;  // false where its history lacks that reply, or may hold another's
  Hash conversation;               // zero if it is in none, and so in no list
  Caller caller;
  About about;

  // What the client sent, after the stabiliser has put rewritten messages back.
  Hash history;                 // History::keys of its messages; zero if that is not known
  Hash reasoning;               // History::reasoning of its messages
  uint32_t replies_before = 0;  // among its messages
  Input input;

  // What the model saw.
  Hash prompt;            // the hash of its tokens
  Hash key;               // that of its last turn
  bool as_sent = false;   // the prompt owes nothing to any sampled reply or earlier system text
  bool answered = false;  // or else the model may never have got through the prompt
  Briefing briefing;
  std::vector<Verdict> verdicts;
  std::vector<StoredTurn> turns;          // those that the journal lacked
  std::vector<StoredPreamble> preambles;  // likewise

  std::optional<Written> reply;
  std::vector<Passage> passages;
};

using ExchangePtr = std::shared_ptr<const Exchange>;
using Exchanges = std::vector<ExchangePtr>;

// Moves the hash of a history past these messages. Unlike History::keys, it needs only their hashes.
Hash extend_chain(Hash chain, std::span<const SeenMessage> messages);

// The number of replies before an exchange's input.
size_t replies_before_input(const Exchange& exchange);

}  // namespace hearth::chat
