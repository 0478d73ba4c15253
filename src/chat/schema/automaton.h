// Deterministic automata over characters. Plain values, for any thread.
#pragma once

#include <span>

#include "chat/schema/regex.h"

namespace hearth::chat {

struct Automaton {
  struct Edge {
    CharRange on;
    uint32_t to = 0;
  };
  struct State {
    std::vector<Edge> edges;  // in order, and apart
    bool accepts = false;
  };

  static Automaton any_text();
  static Automaton one_of(std::vector<std::u32string> texts);
  // For the texts in which every pattern finds a match. Nothing where a pattern is beyond parse_regex(), repeats an
  // assertion, or needs more than `steps`, from which the work is taken.
  static std::optional<Automaton> matching(std::span<const std::string_view> patterns, size_t& steps);

  std::vector<State> states;  // it begins in the first
};

}  // namespace hearth::chat
