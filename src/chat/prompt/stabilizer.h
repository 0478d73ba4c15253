// The half of the stabiliser that keeps a conversation warm when its system text or its tools change. restorer.h is the
// other half. For the request's thread.
#pragma once

#include "chat/prompt/ancestry.h"
#include "chat/prompt/note.h"

namespace hearth::chat {

struct Stabilized {
  // Set when it differs from the client's: it has the system text and tools that the model already saw, and notes.
  std::optional<Conversation> conversation;
  // These five are as in PastRequest.
  Hash preamble;
  std::string note;
  Hash told;
  std::string message_note;
  NoteReviser::Notes revised_notes;

  Stabilization done;
  bool may_show_withdrawn_tools = false;
  std::vector<size_t> notes;     // their indexes in `conversation`, ascending
  std::optional<Record> record;  // of the client's preamble, if later requests need it and the journal lacks it
};

// Keeps the preamble that the model saw, and states each change in a note before the new turn. Later requests get every
// earlier note again, in its place. Words that the client takes out of its system text are never kept: they leave the
// note that gave them, or else the client's own preamble is used. One serves one request, and adds nothing to the
// journal, which must outlive it.
class Stabilizer {
 public:
  Stabilizer(const Conversation& conversation, Stabilize mode, Journal& journal);

  // The hash of the request's own preamble.
  const Hash& preamble() const { return hash_; }
  Fit fit_of(const Hash& preamble) const;
  // `conversation` has the preamble of the one above. `message_notes` must reach the model, in this request if no
  // earlier one had them.
  Stabilized apply(const Conversation& conversation, const Ancestry& ancestry, Keep keep,
                   std::span<const std::string> message_notes = {}) const;
  // The request as the client sent it.
  Stabilized unchanged() const;
  // The preambles of the latest requests with these messages, among those that a release without owners recorded.
  std::vector<Hash> unowned_preambles(const std::vector<Message>& messages) const;

 private:
  struct Kept {
    Preamble preamble;
    PreambleChange change;  // from that to the request's own
  };
  struct Notes {
    std::string preamble;
    std::string messages;
  };
  using NotesByCount = std::map<size_t, Notes>;  // by the number of messages in the request that got them

  std::optional<Kept> as_kept(const Hash& hash, const Record* record) const;
  std::optional<Kept> find_kept(const Hash& hash) const;
  std::optional<Stabilized> under(const Hash& hash, const Kept& kept, const Ancestry& ancestry, size_t messages,
                                  NotesByCount& earlier, Keep keep) const;
  std::vector<std::string> revise(NotesByCount& earlier, bool superseded, std::vector<std::string> added,
                                  const Kept& kept, const Ancestry& ancestry, Stabilized& result) const;
  NotesByCount earlier_notes(const std::vector<Message>& messages, const Ancestry& ancestry,
                             const Hash& preamble) const;
  static void rewrite(const Conversation& original, const Preamble& kept, const NotesByCount& notes,
                      Stabilized& result);

  const Stabilize mode_;
  Journal& journal_;
  const Preamble own_;
  const std::string encoded_;
  const Hash hash_;
};

}  // namespace hearth::chat
