// The entry point of chat/prompt: a conversation in, a prompt out, and the reply into the journal. A request
// passes find_parent(), then the stabiliser, then the Assembler. Safe from any thread.
#pragma once

#include "chat/format/format.h"
#include "chat/journal/journal.h"
#include "chat/prompt/prompt.h"
#include "chat/reply/reply.h"
#include "engine/projector.h"

namespace hearth::chat {

struct PromptPolicy {
  ReasoningHistory reasoning_history = ReasoningHistory::keep;  // unless the request says
  Stabilize stabilize = Stabilize::agents;                      // unless the request says
  bool restore_interrupted = false;                             // put back a streamed reply that the client has dropped
};

// The room that a prompt has.
struct Room {
  size_t tokens = SIZE_MAX;
  // The client's max_tokens. Reasoning that the client did not send may not take the room of its reply.
  std::optional<size_t> reply;
};

// Turns conversations into tokens, replaying from the journal what the model has already seen or written.
// What it is given must outlive it.
class Prompter {
 public:
  Prompter(const engine::Vocabulary& vocabulary, const Format& format, Journal& journal, PromptPolicy policy = {},
           const engine::Projector* projector = nullptr)
      : vocabulary_(vocabulary), format_(format), journal_(journal), policy_(policy), projector_(projector) {}

  // Where replay would not fit in the room, renders plainly. The result may still be too long, and
  // beyond engine::kMostTokens it is incomplete. An image that cannot be read is shown as the text of its reference.
  Prepared prepare(const Conversation& conversation, Room room = {}) const;
  // The same, for a request that will not be run.
  Prompt build(const Conversation& conversation, Room room = {}) const { return prepare(conversation, room).prompt; }
  // For text that is to be continued as it stands.
  static Prompt raw(Tokens tokens);
  // Where the next user message would rewrite the history that ends with `reply`: the prompt up to that message,
  // and one token of it.
  std::optional<Prompt> rewritten_after(const Conversation& conversation, const Message& reply, Room room) const;

  // Whether the journal shows that these tokens are a prompt in this vocabulary and format.
  bool has_rendered(TokenSpan tokens, Group group) const;
  // As Journal::openings(), in this vocabulary and format. Only the group of each identity means anything.
  std::vector<LostState> openings(UnixTime since, size_t most) const;

  // Journals the exchange, with the reply as far as it has come. `interrupted`: a client saw it break off.
  void record(const Prompt& prompt, Exchange exchange, const Reply& reply, bool interrupted = false) const;

 private:
  Written written(const Prompt& prompt, const Hash& key, const Reply& reply) const;

  const engine::Vocabulary& vocabulary_;
  const Format& format_;
  Journal& journal_;
  const PromptPolicy policy_;
  const engine::Projector* projector_;
};

}  // namespace hearth::chat
