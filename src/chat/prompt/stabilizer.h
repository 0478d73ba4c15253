// The stabiliser, which keeps a conversation warm when its system text changes. For the request's thread.
#pragma once

#include "chat/prompt/ancestry.h"

namespace hearth::chat {

struct Stabilized {
  // Set when it differs from the client's: it has the system text and tools that the model already saw, and notes.
  std::optional<Conversation> conversation;
  Hash preamble;                 // the one that the model is shown
  std::string note;              // that this request adds, if any
  size_t lines = 0;              // that now differ from what the model first saw
  std::vector<size_t> notes;     // their indexes in `conversation`, ascending
  std::optional<Record> record;  // of the preamble, if the journal lacks it
};

// When a conversation goes on under a changed system text, keeps the old text and states the change in a note
// before the new turn. Later requests get every earlier note again, in its place.
// One serves one request, on one thread. It adds nothing to the journal. What it is given must outlive it.
class Stabilizer {
 public:
  Stabilizer(const Conversation& conversation, Stabilize mode, Journal& journal);

  // The hash of the request's own preamble.
  const Hash& preamble() const { return hash_; }
  Fit fit_of(const Hash& preamble) const;
  Stabilized apply(const Ancestry& ancestry) const;
  // The request as the client sent it.
  Stabilized unchanged() const;
  // The preambles of the latest requests with this one's messages, among those that a release without owners recorded.
  std::vector<Hash> unowned_preambles() const;

 private:
  struct Kept {
    Hash hash;
    Preamble preamble;
    Note note;
  };

  std::optional<Kept> as_kept(const Hash& hash, const Record* record) const;
  std::map<size_t, std::string> earlier_notes(const Ancestry& ancestry, const Hash& preamble) const;

  const Conversation& conversation_;
  const Stabilize mode_;
  Journal& journal_;
  const Preamble own_;
  const std::string encoded_;
  const Hash hash_;
};

// Whether `mode` covers this change of a system text.
bool can_stabilize(std::string before, std::string after, Stabilize mode);

}  // namespace hearth::chat
