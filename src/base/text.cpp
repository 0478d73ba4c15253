#include "base/text.h"

#include <algorithm>
#include <array>
#include <vector>

namespace hearth {
namespace {

constexpr auto kUnicodeSpaces = std::to_array<std::string_view>(
    {" ",      "\t",     "\n",     "\r",     "\v",     "\f",     "\x1c",   "\x1d",   "\x1e",   "\x1f",
     "\u0085", "\u00a0", "\u1680", "\u2000", "\u2001", "\u2002", "\u2003", "\u2004", "\u2005", "\u2006",
     "\u2007", "\u2008", "\u2009", "\u200a", "\u2028", "\u2029", "\u202f", "\u205f", "\u3000"});

// The length of the character that `lead` starts, or zero when it starts none.
size_t character_length(unsigned char lead) {
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  return lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
}

// The second byte also rules out overlong forms, surrogates and values past U+10FFFF.
bool continues(unsigned char lead, size_t index, unsigned char byte) {
  const unsigned char low = index == 1 && lead == 0xE0 ? 0xA0 : index == 1 && lead == 0xF0 ? 0x90 : 0x80;
  const unsigned char high = index == 1 && lead == 0xED ? 0x9F : index == 1 && lead == 0xF4 ? 0x8F : 0xBF;
  return low <= byte && byte <= high;
}

}  // namespace

std::string_view trim_left(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kSpaces), text.size()));
}

std::string_view trim_right(std::string_view text) { return text.substr(0, text.find_last_not_of(kSpaces) + 1); }

std::string_view trim(std::string_view text) { return trim_left(trim_right(text)); }

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

std::string upper_case(std::string_view text) {
  std::string upper(text);
  for (char& c : upper) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return upper;
}

std::string_view strip_unicode(std::string_view text) {
  for (size_t before = text.size() + 1; text.size() < before;) {
    before = text.size();
    for (const std::string_view space : kUnicodeSpaces) {
      while (text.starts_with(space)) text.remove_prefix(space.size());
      while (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::string take_utf8(std::string& bytes) {
  std::string text;
  size_t at = 0;
  while (at < bytes.size()) {
    const size_t length = character_length(bytes[at]);
    size_t good = 1;
    while (good < length && at + good < bytes.size() && continues(bytes[at], good, bytes[at + good])) ++good;
    if (good < length && at + good == bytes.size()) break;
    text += good == length ? std::string_view(bytes).substr(at, length) : "\uFFFD";
    at += good == length ? length : 1;
  }
  bytes.erase(0, at);
  return text;
}

size_t overlap(std::string_view text, std::string_view word) {
  size_t length = word.empty() ? 0 : std::min(text.size(), word.size() - 1);
  while (length > 0 && !text.ends_with(word.substr(0, length))) --length;
  return length;
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> table((a.size() + 1) * (b.size() + 1));
  const auto slips = [&](size_t i, size_t j) -> size_t& { return table[i * (b.size() + 1) + j]; };
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& best = slips(i, j) = i + j;
      if (i == 0 || j == 0) continue;
      best = std::min({slips(i - 1, j) + 1, slips(i, j - 1) + 1, slips(i - 1, j - 1) + (a[i - 1] == b[j - 1] ? 0 : 1)});
      const bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      if (swapped) best = std::min(best, slips(i - 2, j - 2) + 1);
    }
  }
  return table.back();
}

}  // namespace hearth
