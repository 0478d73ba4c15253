// Turns a rendered conversation into tokens. For the request's thread.
#pragma once

#include "chat/prompt/prompt.h"
#include "chat/prompt/stabilizer.h"
#include "chat/reply/reply.h"

namespace hearth::chat {

// The key before a prompt's first turn.
Hash first_key(const engine::Vocabulary& vocabulary, std::string_view format, Group group);
// Of a turn, whatever came before it. Tokens of another vocabulary must never be taken for ours.
Hash identity_of(const engine::Vocabulary& vocabulary, const Hash& meaning);

// Puts one request's prompt together turn by turn, from the journal's tokens where its lineage owns them. For one
// thread. It adds nothing to the journal, and gives the exchange only what the model sees.
class Assembler {
 public:
  // All of it must outlive the assembler.
  struct Sources {
    const engine::Vocabulary& vocabulary;
    const Format& format;
    Journal& journal;
    const Lineage& lineage;
    const ImageTokens& images;
    bool restores_interrupted = false;  // an interrupted reply that the client has dropped is put back
  };

  Assembler(const Sources& sources, const Conversation& conversation, const History& history)
      : vocabulary_(sources.vocabulary),
        format_(sources.format),
        journal_(sources.journal),
        lineage_(sources.lineage),
        images_(sources.images),
        restore_(sources.restores_interrupted),
        conversation_(conversation),
        history_(history) {}

  Prepared replay(Stabilized stable, ReasoningHistory reasoning) const;
  // As the model's template would render it, with nothing lent.
  Prepared plain(Stabilized stable) const;

 private:
  using Replies = std::vector<std::shared_ptr<const Written>>;

  Prepared assemble(Stabilized stable, ReasoningHistory reasoning, bool replay) const;
  void add_reply(const std::function<const Markup&()>& markup, Prepared& out) const;
  void add_text(const Turn& turn, bool may_restore, Prepared& out) const;
  void add_new(Tokens tokens, const Hash& reasoning, const Hash& meaning, bool shared, Prepared& out) const;
  bool owns(const RecordedTurn& turn) const { return lineage_.owns(turn.exchange, turn.is_written()); }
  Replies sampled_after(const Hash& key) const;
  RecordedTurns under_other_keys(const Hash& meaning, const Prompt& prompt) const;
  bool has_own_markup(const StoredTurn& turn, const Prompt& prompt) const;
  Rendering as_sampled(bool thinking, const Prompt& prompt) const;
  Reply reread(const Written& written, const Prompt& prompt) const;
  Tokens splice(const Written& written, const Prompt& prompt, size_t kept, const Message& rest, Stage stage) const;
  size_t lent_reasoning(const Prompt& prompt) const;

  const engine::Vocabulary& vocabulary_;
  const Format& format_;
  Journal& journal_;
  const Lineage& lineage_;
  const ImageTokens& images_;
  const bool restore_;
  const Conversation& conversation_;
  const History& history_;
};

}  // namespace hearth::chat
