#include "chat/schema/regex.h"

#include <algorithm>

namespace hearth::chat {
namespace {

using CharSet = std::vector<CharRange>;

// Code that walks an expression recurses.
constexpr size_t kLongestPattern = 4096;
constexpr size_t kDeepestGroup = 64;

CharSet merged(CharSet set) {
  std::ranges::sort(set);
  CharSet apart;
  for (const CharRange& range : set) {
    if (apart.empty() || range.first > apart.back().last + 1) apart.push_back(range);
    apart.back().last = std::max(apart.back().last, range.last);
  }
  return apart;
}

CharSet all_but(const CharSet& set) {
  CharSet rest;
  char32_t next = 0;
  for (const CharRange& range : merged(set)) {
    if (range.first > next) rest.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  if (next <= kLastCharacter) rest.push_back({next, kLastCharacter});
  return rest;
}

// What \d, \w or \s stands for. Empty for another letter.
CharSet class_named(char32_t letter) {
  if (letter == 'd') return {{'0', '9'}};
  if (letter == 'w') return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
  if (letter != 's') return {};
  return {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
          {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
}

class RegexParser {
 public:
  explicit RegexParser(std::u32string_view text) : rest_(text) {}

  std::optional<Regex> whole() {
    Regex regex = choice(0);
    return failed_ || !rest_.empty() ? std::nullopt : std::optional(std::move(regex));
  }

 private:
  bool skip(std::u32string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  void require(bool holds) {
    if (holds) return;
    failed_ = true;
    rest_ = {};
  }

  char32_t next() {
    require(!rest_.empty());
    if (failed_) return 0;
    const char32_t character = rest_[0];
    rest_.remove_prefix(1);
    return character;
  }

  Regex choice(size_t depth) {
    require(depth <= kDeepestGroup);
    Regex all{Regex::Kind::choice};
    do {
      Regex& sequence = all.parts.emplace_back();
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') sequence.parts.push_back(repeated(atom(depth)));
    } while (skip(U"|"));
    return all;
  }

  Regex atom(size_t depth) {
    const char32_t first = next();
    require(first != '*' && first != '+' && first != '?');
    if (first == '^') return {Regex::Kind::start};
    if (first == '$') return {Regex::Kind::end};
    if (first == '(') return group(depth);
    if (first == '[') return {Regex::Kind::set, bracket()};
    if (first == '.') return {Regex::Kind::set, all_but({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}})};
    return {Regex::Kind::set, first == '\\' ? escape() : CharSet{{first, first}}};
  }

  Regex group(size_t depth) {
    Regex group{skip(U"?=") ? Regex::Kind::ahead : skip(U"?!") ? Regex::Kind::not_ahead : Regex::Kind::sequence};
    if (skip(U"?<") || skip(U"?P<")) {
      require(!skip(U"=") && !skip(U"!"));
      while (!failed_ && next() != '>') {
      }
    }
    skip(U"?:");
    group.parts.push_back(choice(depth + 1));
    require(skip(U")"));
    return group;
  }

  Regex repeated(Regex part) {
    Regex repeat{.kind = Regex::Kind::repeat, .most = kUnbounded};
    if (skip(U"+")) {
      repeat.least = 1;
    } else if (skip(U"?")) {
      repeat.most = 1;
    } else if (rest_.size() > 1 && rest_[0] == '{' && digit(rest_[1]) < 10) {
      next();
      repeat.least = repeat.most = number(10, 9);
      if (skip(U",")) repeat.most = rest_.starts_with('}') ? kUnbounded : number(10, 9);
      require(skip(U"}") && repeat.least <= repeat.most);
    } else if (!skip(U"*")) {
      return part;
    }
    // A lazy repeat matches the same texts.
    skip(U"?");
    repeat.parts.push_back(std::move(part));
    return repeat;
  }

  static uint32_t digit(char32_t character) {
    const size_t at = std::u32string_view(U"0123456789abcdefABCDEF").find(character);
    return at == std::u32string_view::npos ? 16 : at < 16 ? at : at - 6;
  }

  uint32_t number(uint32_t base, size_t most_digits) {
    require(!rest_.empty() && digit(rest_[0]) < base);
    uint32_t value = 0;
    for (; most_digits > 0 && !rest_.empty() && digit(rest_[0]) < base; --most_digits) {
      value = value * base + digit(next());
    }
    return value;
  }

  CharSet escape() {
    char32_t meant = next();
    if (CharSet set = class_named(meant); !set.empty()) return set;
    if (meant == 'D' || meant == 'W' || meant == 'S') return all_but(class_named(meant - 'A' + 'a'));
    if (const size_t named = std::u32string_view(U"0tnvfr").find(meant); named != std::u32string_view::npos) {
      meant = U"\0\t\n\v\f\r"[named];
    } else if (meant == 'u' && skip(U"{")) {
      meant = number(16, 6);
      require(skip(U"}") && meant <= kLastCharacter);
    } else if (meant == 'u' || meant == 'x') {
      meant = number(16, meant == 'u' ? 4 : 2);
    } else {
      require(digit(meant) >= 10 && ((meant | 0x20) < 'a' || (meant | 0x20) > 'z'));
    }
    return {{meant, meant}};
  }

  CharSet member() {
    const char32_t first = next();
    return first == '\\' ? escape() : CharSet{{first, first}};
  }

  CharSet bracket() {
    const auto is_one = [](const CharSet& set) { return set.size() == 1 && set[0].first == set[0].last; };
    const bool negated = skip(U"^");
    CharSet set;
    while (!failed_ && !skip(U"]")) {
      CharSet more = member();
      if (is_one(more) && !rest_.starts_with(U"-]") && skip(U"-")) {
        const CharSet last = member();
        require(is_one(last) && more[0].first <= last[0].first);
        more[0].last = last[0].last;
      }
      set.insert(set.end(), more.begin(), more.end());
    }
    return negated ? all_but(set) : merged(std::move(set));
  }

  std::u32string_view rest_;
  bool failed_ = false;
};

}  // namespace

std::optional<Regex> parse_regex(std::string_view pattern) {
  if (pattern.size() > kLongestPattern) return std::nullopt;
  const std::u32string characters = characters_of(pattern);
  return RegexParser(characters).whole();
}

}  // namespace hearth::chat
