// Turns a rendered conversation into tokens. For the request's thread.
#pragma once

#include "chat/prompt/prompt.h"
#include "chat/prompt/stabilizer.h"
#include "chat/reply/reply.h"

namespace hearth::chat {

// The key before a prompt's first turn.
Hash first_key(const engine::Vocabulary& vocabulary, std::string_view format, Group group);
// The key of a turn in the journal, from the key before it and its meaning.
Hash extend_key(const Hash& key, const Hash& meaning);
// Of a turn, whatever came before it. Tokens of another vocabulary must never be taken for ours.
Hash identity_of(const engine::Vocabulary& vocabulary, const Hash& meaning);

// Puts one request's prompt together turn by turn, from the journal's tokens where its ancestry owns them.
// For one thread. It adds nothing to the journal. What it is given must outlive it.
class Assembler {
 public:
  // With `restore`, an interrupted reply that the client has dropped is put back.
  Assembler(const engine::Vocabulary& vocabulary, const Format& format, Journal& journal,
            const Conversation& conversation, const History& history, const ImageTokens& images, bool restore)
      : vocabulary_(vocabulary),
        format_(format),
        journal_(journal),
        conversation_(conversation),
        history_(history),
        images_(images),
        restore_(restore) {}

  Prepared replay(Stabilized stable, const Ancestry& ancestry, ReasoningHistory reasoning) const;
  // As the model's template would render it, with nothing lent.
  Prepared plain(Stabilized stable, const Ancestry& ancestry) const;

 private:
  Prepared assemble(Stabilized stable, const Ancestry& ancestry, ReasoningHistory reasoning, bool replay) const;
  void add_reply(const std::function<const Markup&()>& markup, const Ancestry& ancestry, Prepared& out) const;
  void add_text(const Turn& turn, bool may_restore, const Ancestry& ancestry, Prepared& out) const;
  void add_new(Tokens tokens, const Hash& link, const Hash& meaning, bool owned, Prepared& out) const;
  Records sampled_after(const Hash& key, const Ancestry& ancestry) const;
  Records under_other_keys(const Hash& meaning, const Ancestry& ancestry, const Prompt& prompt) const;
  bool has_own_markup(const Record& turn, const Prompt& prompt) const;
  Rendering as_sampled(bool thinking, const Prompt& prompt) const;
  Reply reread(const Record& sampled, const Prompt& prompt) const;
  Tokens splice(const Record& sampled, const Prompt& prompt, size_t kept, const Message& rest, Stage stage) const;
  size_t lent_reasoning(const Prompt& prompt) const;

  const engine::Vocabulary& vocabulary_;
  const Format& format_;
  Journal& journal_;
  const Conversation& conversation_;
  const History& history_;
  const ImageTokens& images_;
  const bool restore_;
};

}  // namespace hearth::chat
