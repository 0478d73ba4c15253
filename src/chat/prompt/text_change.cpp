#include "chat/prompt/text_change.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <regex>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "base/text.h"

namespace hearth::chat {
namespace {

using Views = std::vector<std::string_view>;

// No id is longer, and std::regex recurses on each character.
constexpr size_t kLongestId = 128;
// How far a day or a year may stand from the name of its month, in words and the gaps between them.
constexpr size_t kDateReach = 4;
// How far a value may stand behind the label that makes it a person's, counted the same way.
constexpr size_t kLabelReach = 6;
constexpr std::string_view kPersonLabels[] = {"user", "account", "customer", "tenant"};
// The bytes that are quoted on each side of a change in a long line.
constexpr size_t kContext = 80;
// The bytes of an excerpt before and after its place.
constexpr size_t kExcerptLead = 32;
constexpr size_t kExcerptTail = 48;

bool is_word_byte(std::string_view line, size_t at) {
  const auto alphanumeric = [&](size_t i) {
    return i < line.size() && std::isalnum(static_cast<unsigned char>(line[i])) != 0;
  };
  const auto digit = [&](size_t i) {
    return i < line.size() && std::isdigit(static_cast<unsigned char>(line[i])) != 0;
  };
  if (std::string_view(":./+").find(line[at]) != std::string_view::npos) return digit(at - 1) && digit(at + 1);
  return alphanumeric(at) || ((line[at] == '-' || line[at] == '_') && alphanumeric(at - 1) && alphanumeric(at + 1));
}

// Words and the gaps between them, in turn. "2026-12-25T05:32:49Z" and "message_id" are one word each.
Views split_words(std::string_view line) {
  Views parts;
  for (size_t start = 0, at = 1; start < line.size(); ++at) {
    if (at < line.size() && is_word_byte(line, at) == is_word_byte(line, start)) continue;
    parts.push_back(line.substr(start, at - start));
    start = at;
  }
  return parts;
}

bool matches(std::string_view word, const std::regex& pattern) {
  return word.size() <= kLongestId && std::regex_match(word.begin(), word.end(), pattern);
}

// Whether a word names a user, an account, a customer or a tenant, or follows such a label, as in "user_id: 7",
// "Customer ID is 7", "user_7f3a…" and {"account": {"id": 7}}.
bool names_person(const Views& parts, size_t index) {
  for (const std::string_view part : std::span(parts).first(index + 1).last(std::min(index, kLabelReach) + 1)) {
    const std::string word = lower_case(part.substr(0, kLongestId));
    const auto within = [&](std::string_view label) { return word.find(label) != std::string::npos; };
    if (std::ranges::any_of(kPersonLabels, within)) return true;
  }
  return false;
}

bool is_id(const Views& parts, size_t index) {
  constexpr auto kAnyCase = std::regex::icase;
  static const std::regex hex(R"((\w+[_-])?([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}))", kAnyCase);
  static const std::regex time(R"(\d\d?:\d\d(:\d\d(\.\d+)?)?(z|[ap]m|[+-]\d\d:?\d\d)?)", kAnyCase);
  static const std::regex date(R"((\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[/.-]\d\d?[/.-]\d{4})(T\d\d:\d\d[\d:.+Z-]*)?)");
  static const std::regex month(
      "(Jan(uary)?|Feb(ruary)?|Mar(ch)?|Apr(il)?|May|June?|July?|Aug(ust)?|Sep(t|tember)?|Oct(ober)?|(Nov|Dec)(ember)?"
      ")");
  static const std::regex weekday("(Mon|Tue|Wed|Thu|Fri|Sat|Sun|(Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day)");
  static const std::regex day_or_year(R"(\d\d?(st|nd|rd|th)?|\d{4})");
  static const std::regex half_day("[ap]m", kAnyCase);
  static const std::regex label(R"(([\w-]*[_-])?([iI][dD]|uuid|UUID|[nN]once|[tT]imestamp)|\w*[a-z]I[dD])");
  static const std::regex value(R"([\w:.-]*\d[\w:.-]*)");

  const std::string_view word = parts[index];
  const size_t first = index - std::min(index, kDateReach);
  const auto around = std::span(parts).subspan(first, std::min(parts.size(), index + kDateReach + 1) - first);
  const auto near = [&](const std::regex& pattern) {
    return std::ranges::any_of(around, [&](std::string_view other) { return matches(other, pattern); });
  };
  if (matches(word, hex)) return !names_person(parts, index);
  if (matches(word, time) || matches(word, date)) return true;
  if (matches(word, day_or_year) && near(month)) return true;
  if (matches(word, month)) return near(day_or_year);
  if (matches(word, weekday)) return near(month) || near(date);
  if (matches(word, half_day)) return near(time);
  return index >= 2 && matches(parts[index - 2], label) && matches(word, value) && !names_person(parts, index);
}

Views split_lines(std::string_view text) {
  Views lines;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find('\n', start), text.size());
    lines.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return lines;
}

size_t common_head(std::string_view a, std::string_view b) { return std::ranges::mismatch(a, b).in1 - a.begin(); }

size_t common_tail(std::string_view a, std::string_view b) {
  return std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin();
}

std::string changed_part(std::string_view before, std::string_view after) {
  const size_t head = common_head(before, after);
  const size_t tail = common_tail(before, after);
  // Cutting at spaces keeps words and characters whole.
  const size_t begin = head > kContext ? after.rfind(' ', head - kContext) + 1 : 0;
  const size_t end = std::min(after.find(' ', std::max(head, after.size() - tail) + kContext), after.size());
  return (begin > 0 ? "... " : "") + std::string(after.substr(begin, end - begin)) + (end < after.size() ? " ..." : "");
}

// Splits `lines` into those that `other` has too, and the rest.
std::pair<Views, Views> partition(const Views& lines, const Views& other) {
  std::unordered_map<std::string_view, int> left;
  for (const std::string_view line : other) ++left[line];
  std::pair<Views, Views> parts;
  for (const std::string_view line : lines) {
    if (!line.empty()) (left[line]-- > 0 ? parts.first : parts.second).push_back(line);
  }
  return parts;
}

}  // namespace

bool differ_only_in_ids(std::string_view before, std::string_view after) {
  // One long line must not be split again for each of many short ones.
  if (std::max(before.size(), after.size()) > 4 * std::min(before.size(), after.size()) + 2 * kLongestId) return false;
  const Views old_parts = split_words(before);
  const Views new_parts = split_words(after);
  if (old_parts.size() != new_parts.size()) return false;
  for (size_t i = 0; i < old_parts.size(); ++i) {
    if (old_parts[i] != new_parts[i] && !(is_id(old_parts, i) && is_id(new_parts, i))) return false;
  }
  return true;
}

void compare(std::string_view before, std::string_view after, TextChange& change) {
  Views old_lines = split_lines(before);
  Views new_lines = split_lines(after);
  // Without their common end, a new copy of a line that occurs there is not taken for a line that has moved.
  while (!old_lines.empty() && !new_lines.empty() && old_lines.back() == new_lines.back()) {
    old_lines.pop_back();
    new_lines.pop_back();
  }
  const auto [old_kept, gone] = partition(old_lines, new_lines);
  const auto [new_kept, come] = partition(new_lines, old_lines);
  change.reordered = change.reordered || old_kept != new_kept;

  // Lines with new ids keep their order, and few other lines go between two of them.
  constexpr size_t kLookAhead = 64;
  // With this many new lines, the text is another one, and the search is not worth its time.
  constexpr size_t kMostAdded = 512;
  auto next = gone.begin();
  for (const std::string_view line : come) {
    const auto last = next + std::min<size_t>(change.added.size() < kMostAdded ? kLookAhead : 0, gone.end() - next);
    const auto old = std::find_if(next, last, [&](std::string_view was) { return differ_only_in_ids(was, line); });
    if (old == last) {
      change.added.emplace_back(line);
      continue;
    }
    change.updated.push_back(changed_part(*old, line));
    change.removed.insert(change.removed.end(), next, old);
    next = old + 1;
  }
  change.removed.insert(change.removed.end(), next, gone.end());
}

size_t TextChange::other_bytes() const {
  size_t bytes = 0;
  for (const auto* lines : {&added, &removed}) {
    for (const std::string& line : *lines) bytes += line.size();
  }
  return bytes;
}

std::string TextChange::text() const {
  std::string text;
  const auto list = [&](std::string_view heading, const std::vector<std::string>& lines) {
    if (!lines.empty()) text.append("\n").append(heading);
    for (const std::string& line : lines) text += '\n' + line;
  };
  list("These lines no longer apply:", removed);
  list("These lines are new:", added);
  list("These lines now read:", updated);
  return text;
}

std::string_view removed_part(std::string_view before, std::string_view after) {
  const size_t head = common_head(before, after);
  const size_t tail = common_tail(before.substr(head), after.substr(head));
  return head + tail == after.size() ? before.substr(head, before.size() - after.size()) : std::string_view();
}

bool names_another_person(const TextChange& change) {
  std::unordered_set<std::string_view> words_now;
  for (const std::string& line : change.added) {
    for (const std::string_view word : split_words(line)) words_now.insert(word);
  }
  for (const std::string& line : change.removed) {
    const Views parts = split_words(line);
    for (size_t i = 1; i < parts.size(); ++i) {
      // Prose about "the user" names nobody. A value has a digit in it, or follows a colon or an equals sign.
      const bool is_value = parts[i].find_first_of("0123456789") != std::string_view::npos ||
                            parts[i - 1].find_first_of(":=") != std::string_view::npos;
      if (is_value && !words_now.contains(parts[i]) && names_person(parts, i) && !is_id(parts, i)) return true;
    }
  }
  return false;
}

Difference first_difference(std::string_view before, std::string_view after) {
  const Views old_lines = split_lines(before);
  const Views new_lines = split_lines(after);
  std::optional<Difference> first_id;
  for (size_t i = 0;; ++i) {
    const std::string_view was = old_lines[i];
    const std::string_view is = new_lines[i];
    const size_t head = common_head(was, is);
    const Difference here{was.data() - before.data() + head, is.data() - after.data() + head};
    if (was != is && !differ_only_in_ids(was, is)) return here;
    if (was != is && !first_id) first_id = {here.before, here.after, true};
    if (i + 1 < std::min(old_lines.size(), new_lines.size())) continue;
    if (old_lines.size() == new_lines.size()) return first_id.value_or(here);
    return {was.data() - before.data() + was.size(), is.data() - after.data() + is.size()};
  }
}

std::vector<Range> new_parts(std::string_view before, std::string_view after) {
  const size_t head = common_head(before, after);
  const size_t end = after.size() - common_tail(before.substr(head), after.substr(head));
  const Views old_lines = split_lines(before);
  const std::unordered_set<std::string_view> old(old_lines.begin(), old_lines.end());
  std::vector<Range> parts;
  for (const std::string_view line : split_lines(after)) {
    const size_t at = line.data() - after.data();
    const Range part{std::max(at, head), std::min(at + line.size() + 1, end)};
    if (part.begin < part.end && !old.contains(line)) parts.push_back(part);
  }
  return parts;
}

std::string excerpt(std::string_view text, size_t at) {
  at = std::min(at, text.size());
  const size_t line = text.substr(0, at).rfind('\n') + 1;
  size_t begin = std::max(line, at - std::min(at, kExcerptLead));
  size_t end = std::min(text.size(), at + kExcerptTail);
  // Whole words where there are spaces to cut at, and else whole characters.
  if (const size_t space = text.find(' ', begin); begin > line && space < at) begin = space + 1;
  if (const size_t space = text.find_last_of(" \n", end);
      end < text.size() && space != std::string_view::npos && space > at + kExcerptTail / 2) {
    end = space;
  }
  while (begin < end && (text[begin] & 0xC0) == 0x80) ++begin;
  std::string bytes(text.substr(begin, end - begin));
  return (begin > line ? "…" : "") + take_utf8(bytes) + (end < text.size() ? "…" : "");
}

std::pair<std::string, std::string> contrast(std::string_view before, size_t before_at, std::string_view after,
                                             size_t after_at) {
  std::pair excerpts(excerpt(before, before_at), excerpt(after, after_at));
  const auto visible = [](std::string text) {
    std::erase_if(text, [](char c) { return kSpaces.find(c) != std::string_view::npos; });
    return text;
  };
  if (visible(excerpts.first) != visible(excerpts.second)) return excerpts;
  const size_t head = common_head(before, after);
  excerpts = {excerpt(before, head), excerpt(after, head)};
  if (visible(excerpts.first) != visible(excerpts.second)) return excerpts;
  for (std::string* text : {&excerpts.first, &excerpts.second}) {
    std::string shown;
    for (const char c : *text)
      shown += c == ' ' ? "·" : c == '\n' ? "↵" : c == '\t' ? "⇥" : c == '\r' ? "␍" : std::string(1, c);
    *text = std::move(shown);
  }
  return excerpts;
}

}  // namespace hearth::chat
