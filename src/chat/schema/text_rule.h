// What a string of a schema may be. Immutable.
#pragma once

#include "chat/schema/automaton.h"

namespace hearth::chat {

// The texts of an automaton whose length, in characters, is within bounds.
class TextRule {
 public:
  struct Cursor {
    uint32_t state = 0;
    uint32_t length = 0;
  };

  // It takes time and memory for `least` times the automaton's size.
  explicit TextRule(Automaton automaton = Automaton::any_text(), uint32_t least = 0, uint32_t most = kUnbounded);

  const Automaton& automaton() const { return automaton_; }
  bool possible() const { return can_finish({}); }
  bool takes_anything() const;
  bool accepts(Cursor at) const { return automaton_.states[at.state].accepts && at.length >= least_; }
  bool accepts(std::u32string_view text) const;
  // Where the first character of `range` that can still lead to an accepted text leads.
  std::optional<Cursor> next(Cursor at, CharRange range) const;

 private:
  bool can_finish(Cursor at) const;

  Automaton automaton_;
  uint32_t least_;
  uint32_t most_;
  // For each n up to least_, and each state: the fewest characters, n at least, that lead from it to acceptance.
  std::vector<uint32_t> shortest_;
};

// A pattern for a `format`, which may be narrower than its standard. Empty for one that is not known.
std::string_view format_pattern(std::string_view format);

}  // namespace hearth::chat
