// Patterns become automata by Brzozowski's derivatives: a state is the expression that the rest of the text must match.
// That gives intersection and complement, which look-aheads need, at no extra cost.
#include "chat/schema/automaton.h"

#include <algorithm>
#include <map>
#include <set>

namespace hearth::chat {
namespace {

// Each distinct expression is kept once, and is known by its number.
class Expressions {
 public:
  using Id = uint32_t;
  static constexpr Id kNothing = 0;
  static constexpr Id kEmpty = 1;
  static constexpr Id kAnything = 2;

  explicit Expressions(size_t& steps) : steps_(steps) {
    add({Op::any_of}, false);
    add({Op::empty}, true);
    add({Op::negation, {kNothing}}, true);
  }

  bool failed() const { return failed_; }
  bool matches_empty(Id id) const { return terms_[id].second; }
  // The first character of each run of characters that no expression tells apart, and then one past the last.
  const std::set<char32_t>& borders() const { return borders_; }

  // A pattern is not anchored.
  Id search(const Regex& regex) {
    return any_of({lower(regex, kAnything, true), then(kAnything, lower(regex, kAnything, false))});
  }

  Id all_of(const std::vector<Id>& parts) { return combine(Op::all_of, parts, kAnything, kNothing); }

  // What must follow `character`.
  Id derive(Id id, char32_t character) {
    if (!spend(1)) return kNothing;
    if (const auto known = derived_.find({id, character}); known != derived_.end()) return known->second;
    return derived_[{id, character}] = derive_term(*terms_[id].first, character);
  }

 private:
  enum class Op { empty, set, then, any_of, all_of, negation, repeat };

  struct Term {
    Op op;
    std::vector<Id> parts;
    std::vector<CharRange> set;
    uint32_t least = 0;
    uint32_t most = 0;

    auto operator<=>(const Term&) const = default;
  };

  bool spend(size_t steps) {
    failed_ = failed_ || steps > steps_;
    steps_ -= std::min(steps, steps_);
    return !failed_;
  }

  Id add(Term term, bool matches_empty) {
    spend(1 + term.parts.size());
    const auto [at, is_new] = ids_.emplace(std::move(term), terms_.size());
    if (is_new) terms_.emplace_back(&at->first, matches_empty);
    return at->second;
  }

  Id combine(Op op, const std::vector<Id>& given, Id neutral, Id absorbing) {
    std::set<Id> parts;
    for (const Id part : given) {
      const Term& term = *terms_[part].first;
      if (term.op == op) parts.insert(term.parts.begin(), term.parts.end());
      if (term.op != op && part != neutral) parts.insert(part);
    }
    if (parts.contains(absorbing)) return absorbing;
    if (parts.size() <= 1) return parts.empty() ? neutral : *parts.begin();
    const size_t empty = std::ranges::count_if(parts, [this](Id part) { return matches_empty(part); });
    return add({op, {parts.begin(), parts.end()}}, op == Op::any_of ? empty > 0 : empty == parts.size());
  }

  Id any_of(const std::vector<Id>& parts) { return combine(Op::any_of, parts, kNothing, kAnything); }

  Id negation(Id id) {
    const Term& term = *terms_[id].first;
    return term.op == Op::negation ? term.parts[0] : add({Op::negation, {id}}, !matches_empty(id));
  }

  Id then(Id first, Id second) {
    if (first == kNothing || second == kNothing || failed_) return kNothing;
    if (first == kEmpty || second == kEmpty) return first == kEmpty ? second : first;
    const Term& term = *terms_[first].first;
    if (term.op == Op::then) return then(term.parts[0], then(term.parts[1], second));
    return add({Op::then, {first, second}}, matches_empty(first) && matches_empty(second));
  }

  Id repeat(Id part, uint32_t least, uint32_t most) {
    return most == 0 ? kEmpty : add({Op::repeat, {part}, {}, least, most}, least == 0 || matches_empty(part));
  }

  static bool asserts(const Regex& regex) {
    return regex.kind >= Regex::Kind::start || std::ranges::any_of(regex.parts, asserts);
  }

  // The expression for `regex` and then `rest`, which reaches to the end of the text.
  Id lower(const Regex& regex, Id rest, bool at_start) {
    using enum Regex::Kind;
    if (!spend(1)) return kNothing;
    switch (regex.kind) {
      case set:
        for (const CharRange& range : regex.set) borders_.insert({range.first, range.last + 1});
        return then(add({Op::set, {}, regex.set}, false), rest);
      case sequence: {
        const auto first_wide = std::ranges::find_if(regex.parts, [](const Regex& part) { return part.kind < start; });
        for (auto part = regex.parts.end(); part != regex.parts.begin();) {
          --part;
          rest = lower(*part, rest, at_start && part <= first_wide);
        }
        return rest;
      }
      case choice: {
        // Without an assertion, the choices share one copy of the rest.
        const bool plain = !asserts(regex);
        std::vector<Id> parts;
        parts.reserve(regex.parts.size());
        for (const Regex& part : regex.parts) parts.push_back(lower(part, plain ? kEmpty : rest, at_start));
        return then(any_of(parts), plain ? rest : kEmpty);
      }
      case repeat:
        if (!asserts(regex))
          return then(this->repeat(lower(regex.parts[0], kEmpty, false), regex.least, regex.most), rest);
        failed_ = failed_ || regex.most != 1;
        return any_of({lower(regex.parts[0], rest, at_start), regex.least == 0 ? rest : kNothing});
      case start:
        return at_start ? rest : kNothing;
      case end:
        return matches_empty(rest) ? kEmpty : kNothing;
      case ahead:
        return all_of({lower(regex.parts[0], kAnything, at_start), rest});
      case not_ahead:
        return all_of({negation(lower(regex.parts[0], kAnything, at_start)), rest});
    }
    return kNothing;
  }

  Id derive_term(const Term& term, char32_t character) {
    const auto holds = [&](const CharRange& range) { return range.first <= character && character <= range.last; };
    if (term.op == Op::empty || term.op == Op::set) return std::ranges::any_of(term.set, holds) ? kEmpty : kNothing;
    if (term.op == Op::any_of || term.op == Op::all_of) {
      std::vector<Id> parts = term.parts;
      for (Id& part : parts) part = derive(part, character);
      return term.op == Op::any_of ? any_of(parts) : all_of(parts);
    }
    const Id first = derive(term.parts[0], character);
    if (term.op == Op::negation) return negation(first);
    if (term.op == Op::repeat) {
      const uint32_t most = term.most == kUnbounded ? kUnbounded : term.most - 1;
      return then(first, repeat(term.parts[0], std::max(term.least, 1U) - 1, most));
    }
    const Id within_first = then(first, term.parts[1]);
    return matches_empty(term.parts[0]) ? any_of({within_first, derive(term.parts[1], character)}) : within_first;
  }

  size_t& steps_;
  bool failed_ = false;
  std::map<Term, Id> ids_;
  std::vector<std::pair<const Term*, bool>> terms_;  // each with whether it matches the empty text
  std::map<std::pair<Id, char32_t>, Id> derived_;
  std::set<char32_t> borders_ = {0, kSurrogates.first, kSurrogates.last + 1, kLastCharacter + 1};
};

}  // namespace

Automaton Automaton::any_text() { return {{State{{Edge{{0, kLastCharacter}, 0}}, true}}}; }

Automaton Automaton::one_of(std::vector<std::u32string> texts) {
  std::ranges::sort(texts);
  Automaton trie{{State{}}};
  for (const std::u32string& text : texts) {
    uint32_t at = 0;
    for (const char32_t character : text) {
      std::vector<Edge>& edges = trie.states[at].edges;
      const bool is_new = edges.empty() || edges.back().on.first != character;
      if (is_new) edges.push_back({{character, character}, static_cast<uint32_t>(trie.states.size())});
      at = edges.back().to;
      if (is_new) trie.states.emplace_back();
    }
    trie.states[at].accepts = true;
  }
  return trie;
}

std::optional<Automaton> Automaton::matching(std::span<const std::string_view> patterns, size_t& steps) {
  Expressions expressions(steps);
  std::vector<Expressions::Id> parts;
  for (const std::string_view pattern : patterns) {
    const auto regex = parse_regex(pattern);
    if (!regex) return std::nullopt;
    parts.push_back(expressions.search(*regex));
  }
  const std::vector<char32_t> borders(expressions.borders().begin(), expressions.borders().end());
  std::vector<Expressions::Id> found = {expressions.all_of(parts)};
  std::map<Expressions::Id, uint32_t> numbers = {{found[0], 0}};
  Automaton automaton;
  for (size_t at = 0; at < found.size() && !expressions.failed(); ++at) {
    State& state = automaton.states.emplace_back(State{{}, expressions.matches_empty(found[at])});
    for (size_t run = 0; run + 1 < borders.size(); ++run) {
      const CharRange on{borders[run], borders[run + 1] - 1};
      if (on.first >= kSurrogates.first && on.last <= kSurrogates.last) continue;
      const Expressions::Id next = expressions.derive(found[at], on.first);
      if (next == Expressions::kNothing) continue;
      const auto [number, is_new] = numbers.emplace(next, found.size());
      if (is_new) found.push_back(next);
      if (state.edges.empty() || state.edges.back().to != number->second ||
          state.edges.back().on.last + 1 != on.first) {
        state.edges.push_back({on, number->second});
      }
      state.edges.back().on.last = on.last;
    }
  }
  return expressions.failed() ? std::nullopt : std::optional(std::move(automaton));
}

}  // namespace hearth::chat
