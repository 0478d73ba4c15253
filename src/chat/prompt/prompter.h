#pragma once

#include "cache/placement.h"
#include "chat/prompt/journal.h"
#include "chat/prompt/stabilizer.h"
#include "chat/reply/reply.h"

namespace hearth::chat {

struct PromptPolicy {
  ReasoningHistory reasoning_history = ReasoningHistory::keep;  // unless the request says
  Stabilize stabilize = Stabilize::ids;
  bool restore_interrupted = false;  // put back a streamed reply that the client has dropped
};

// One turn of a prompt, and what the journal knew of it.
struct PromptTurn {
  Range tokens;
  size_t message = 0;  // the index of its first in the client's conversation
  Hash key;
  Origin origin;
  bool known = false;       // its tokens are the journal's
  bool unanswered = false;  // as in that record
  bool stripped = false;    // a reply that is shown without its reasoning
  // For a reply that was matched with a sampled one: how many of its tokens stand as they were sampled, the whole of
  // that one as a turn if some do not, and whether this is just the start of it.
  size_t as_sampled = 0;
  std::shared_ptr<const Record> sampled;
  bool cut = false;
};

struct Prompt {
  Tokens tokens;
  std::vector<cache::Mark> marks;  // where a later prompt is likely to part from this one
  size_t history = 0;              // the tokens before the generation prompt
  Opening opening = Opening::content;
  size_t stabilized_lines = 0;
  Hash key;                        // of the whole history
  Hash continues;                  // the key before its last reply
  std::vector<Record> unrecorded;  // what the journal does not have yet
  Hash progress;                   // the journal's id for a part of the reply, which the next record replaces
  std::vector<PromptTurn> turns;   // none in a raw text
  Stabilize stabilize = Stabilize::off;
  bool overflowed = false;  // earlier reasoning was dropped to make it fit
};

// Turns conversations into tokens, replaying from the journal what the model has already seen or written.
// Safe from any thread. What it is given must outlive it.
class Prompter {
 public:
  Prompter(const engine::Vocabulary& vocabulary, const Format& format, Journal& journal, PromptPolicy policy = {})
      : vocabulary_(vocabulary), format_(format), journal_(journal), policy_(policy) {}

  // Where replay would not fit in `most_tokens`, renders plainly. The result may still be too long, and
  // beyond engine::kMostTokens it is incomplete.
  Prompt build(const Conversation& conversation, size_t most_tokens) const;
  // For text that is to be continued as it stands.
  static Prompt raw(Tokens tokens);
  // Where the next user message would rewrite the history that ends with `reply`: the prompt up to that message,
  // and one token of it.
  std::optional<Prompt> rewritten_after(const Conversation& conversation, const Message& reply,
                                        size_t most_tokens) const;

  // Journals the prompt, once, and the reply as far as it has come. `interrupted`: a client saw it break off.
  void record(Prompt& prompt, const Reply& reply, bool interrupted = false) const;

 private:
  Prompt assemble(const Conversation& shown, std::span<const Tool> tools, ReasoningHistory history, bool replay) const;
  void add_reply(const Message& reply, const std::function<const Markup&()>& markup, std::span<const Tool> tools,
                 Prompt& prompt) const;
  void add_text(const Turn& turn, const Message* reply, bool may_restore, std::span<const Tool> tools,
                Prompt& prompt) const;
  Hash identity_of(const Hash& meaning) const;
  Reply reread(const Record& sampled, std::span<const Tool> tools) const;
  Tokens splice(const Record& sampled, size_t kept, const Message& rest, Stage stage) const;

  const engine::Vocabulary& vocabulary_;
  const Format& format_;
  Journal& journal_;
  const PromptPolicy policy_;
};

}  // namespace hearth::chat
