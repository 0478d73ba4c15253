// The half of the stabiliser that keeps a conversation warm when its system text or its tools change. undo_rewrites.h
// is the other half. For the request's thread.
#pragma once

#include "chat/diff/note.h"
#include "chat/journal/find_parent.h"

namespace hearth::chat {

struct Stabilized {
  // Set when it differs from the client's: it has the system text and tools that the model already saw, and notes.
  std::optional<Conversation> conversation;
  Briefing briefing;
  Stabilization done;
  bool may_show_withdrawn_tools = false;
  std::vector<size_t> notes;              // their indexes in `conversation`, ascending
  std::vector<StoredPreamble> preambles;  // the client's, if later requests need it and the journal lacks it
};

// What the model was told in the ancestors whose messages a request still begins with. An edit cuts off the others.
struct Precedents {
  // `history` is that of the messages as they will be shown. The lineage must outlive the result.
  static Precedents of(const Lineage& lineage, const History& history);

  std::map<size_t, const Briefing*> briefings;  // by their exchange's number of messages
  std::vector<Hash> preambles;                  // that the model has seen, in the order to try
};

// Keeps the preamble that the model saw, and states each change in a note before the new turn. Later requests get every
// earlier note again, in its place. Words that the client takes out of its system text are never kept: they leave the
// note that gave them, or else the client's own preamble is used. One serves one request, and adds nothing to the
// journal, which must outlive it.
class Stabilizer {
 public:
  Stabilizer(const Conversation& conversation, Stabilize mode, Journal& journal);

  // As Question::fit_of.
  std::optional<Fit> fit_of(const Hash& preamble);
  // `conversation` has the preamble of the one above. `message_notes` must reach the model, in this request if no
  // earlier one had them.
  Stabilized apply(const Conversation& conversation, const Precedents& precedents, Keep keep,
                   std::span<const std::string> message_notes) const;
  // The request as the client sent it.
  Stabilized unchanged() const;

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

  std::optional<Kept> as_kept(const Hash& hash, const Preamble* preamble) const;
  std::optional<Kept> find_kept(const Hash& hash) const { return as_kept(hash, journal_.use_preamble(hash).get()); }
  std::optional<Stabilized> under(const Hash& hash, const Kept& kept, const Precedents& precedents,
                                  NotesByCount& earlier, Keep keep) const;
  std::vector<std::string> revise(NotesByCount& earlier, bool superseded, std::vector<std::string> added,
                                  const Kept& kept, const Precedents& precedents, Stabilized& result) const;
  static NotesByCount earlier_notes(const Precedents& precedents, const Hash& preamble);
  static void rewrite(const Conversation& original, const Preamble& kept, const NotesByCount& notes,
                      Stabilized& result);

  const Stabilize mode_;
  Journal& journal_;
  const Preamble own_;
  const Hash hash_;
  std::unordered_map<Hash, Fit> fits_;
};

}  // namespace hearth::chat
