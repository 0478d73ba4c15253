// The half of the stabiliser that puts earlier messages back as the model saw them, after an agent has rewritten them.
// stabilizer.h is the other half. For the request's thread.
#pragma once

#include "chat/journal/find_parent.h"
#include "chat/markup.h"

namespace hearth::chat {

struct Undone {
  std::optional<Conversation> conversation;  // set when it differs from the client's
  std::vector<size_t> sources;               // for each of its messages, the index of the client's
  std::vector<std::string> notes;            // that state what the client has added to the messages that were put back
  Stabilization done;
  std::vector<Verdict> verdicts;  // that the journal lacks
  Input input;                    // the request's own
};

// Compares each ancestor's input with what the client now has in its place. Changes nothing in the journal but the
// times of last use. A message is put back only if its images are among `images`. A last message that only
// repeats one which was put back a little before it is left out.
Undone undo_rewrites(const Question& question, const Lineage& lineage, const ImageTokens& images, Stabilize mode,
                     Keep keep, Journal& journal);

}  // namespace hearth::chat
