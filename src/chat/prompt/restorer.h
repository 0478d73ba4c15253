// The half of the stabiliser that puts earlier messages back as the model saw them, after an agent has rewritten them.
// stabilizer.h is the other half. For the request's thread.
//
// Each request journals its last input under the history before it and the reply that it got. A later request that
// returns that reply finds the input there. The first request to see a change journals a verdict on it, which later
// ones follow, since switching between the two texts would compute everything after them again.
#pragma once

#include <functional>

#include "chat/prompt/past_request.h"
#include "chat/prompt/preamble.h"
#include "chat/prompt/rewrite.h"

namespace hearth::chat {

// The messages of a request after the last reply that the journal knows. They can include replies that the client
// wrote.
struct Input {
  // For the journal, once the request has its reply.
  Record record(const PastRequest& answered) const;

  Hash history;  // of the messages before it, as the model is shown them
  std::vector<SeenMessage> messages;
};

struct Restored {
  std::optional<Conversation> conversation;  // set when it differs from the client's
  std::vector<size_t> sources;               // for each of its messages, the index of the client's
  std::vector<std::string> notes;            // that state what the client has added to the messages that were put back
  // The replies that were, or may have been, sampled for other inputs than those now shown, by their index. A past
  // request with the very messages before one of them may be a stranger's.
  std::set<size_t> untraceable;
  Stabilization done;
  std::vector<Record> verdicts;  // that the journal lacks
  Input last_input;
};

// Changes nothing in the journal but the times of last use.
Restored restore_inputs(const Conversation& conversation, const History& history, Stabilize mode, Keep keep,
                        const std::function<Fit(const Hash& preamble)>& fit_of, Journal& journal);

}  // namespace hearth::chat
