// Compares a prompt with one earlier conversation in the journal, turn by turn. For one thread.
#pragma once

#include "chat/diff/text_change.h"
#include "explain/divergence.h"

namespace hearth::explain {

class Comparison {
 public:
  // With the conversation that ends in `last`. The prompt's first `seen` turns are known to be the journal's, and its
  // first `cached` tokens cost nothing. What it is given must outlive it.
  Comparison(const chat::Prompt& prompt, size_t cached, size_t seen, chat::RecordedTurn last,
             const chat::Journal& journal, const engine::Vocabulary& vocabulary);

  // False if one only goes on from the other, or if the journal has lost a part. The rest need it to be true.
  bool differs() const { return differs_; }
  // Whether the two have so much in common that they are versions of one conversation.
  bool is_same_conversation() const;
  // Whether the prompt goes on from a summary of the other. It is then the shorter, and as a rule quotes its last
  // reply.
  bool is_summary() const;
  // Whether they part in the list of tools.
  bool in_tools() const;
  Divergence divergence() const;

 private:
  // Of the prompt's turns from the first that differs, with the earlier version.
  struct Overlap {
    size_t tokens = 0;
    double first_share = 0;  // of the first turn, if it has changed, what it had before
    size_t turns = 0;        // that both have
    size_t reach = 0;        // the turns up to the last of those
    bool has_reply = false;
  };

  TokenSpan tokens_of(size_t turn) const {
    return TokenSpan(prompt_.tokens).subspan(turns_[turn].tokens.begin, turns_[turn].tokens.size());
  }

  bool trace(chat::RecordedTurn record, size_t seen, const chat::Journal& journal);
  std::optional<size_t> place_of(size_t turn, size_t from) const;
  size_t uncached(Range range) const { return std::max(range.end, cached_) - std::max(range.begin, cached_); }
  Overlap measure(bool only_ids) const;
  std::pair<size_t, size_t> count_old(const chat::RecordedTurn& was, size_t turn) const;
  Change::Kind classify() const;
  bool has_turn(const Hash& identity) const;
  Change describe(Change::Kind kind, size_t old, size_t turn) const;
  void add_later_changes(std::vector<Change>& changes) const;
  bool is_note(chat::Role role, TokenSpan tokens) const;
  size_t first_words(std::string_view text) const;
  std::string_view unclosed(std::string_view text) const;

  const chat::Prompt& prompt_;
  const std::vector<chat::PromptTurn>& turns_;
  const size_t cached_;
  const engine::Vocabulary& vocabulary_;
  size_t at_ = 0;                                         // the first turn that differs
  chat::RecordedTurns old_;                               // the earlier version from there
  std::unordered_map<Hash, std::vector<size_t>> places_;  // in old_, by identity
  bool differs_ = false;
  chat::Difference difference_;  // in the first turn that differs
  Overlap overlap_;
};

}  // namespace hearth::explain
