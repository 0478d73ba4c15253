// Where a prompt differs from its own earlier version. Changes nothing in the journal. Safe from any thread.
#pragma once

#include "chat/journal/journal.h"
#include "chat/prompt/prompt.h"

namespace hearth::explain {

// One place where a prompt differs from the earlier version of its own conversation.
struct Change {
  enum class Kind { ids, edited, added, removed, compacted, dropped_reply, cut_reply, dropped_reasoning };

  Kind kind = Kind::edited;
  size_t turn = 0;    // an index into the prompt's turns
  size_t offset = 0;  // in the bytes of that turn
  bool in_tools = false;
  bool in_note = false;  // the text is the stabiliser's own, and not the client's
  std::string before;    // excerpts
  std::string after;
};

struct Divergence {
  std::vector<Change> changes;  // at least one, in order
  size_t tokens = 0;            // from the first on and beyond the cached ones, those that the earlier version had too
  Hash last_sent_preamble;      // Briefing::sent_preamble() of the earlier version's last request
};

// Nothing for a conversation that is new, or that has only grown; the latter takes one lookup.
std::optional<Divergence> find_divergence(const chat::Prompt& prompt, size_t cached, const chat::Journal& journal,
                                          const engine::Vocabulary& vocabulary);

}  // namespace hearth::explain
