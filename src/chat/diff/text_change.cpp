#include "chat/diff/text_change.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "base/text.h"

namespace hearth::chat {
namespace {

using Views = std::vector<std::string_view>;

// The bytes that are quoted on each side of a change in a long line.
constexpr size_t kContext = 80;
// The bytes of an excerpt before and after its place.
constexpr size_t kExcerptLead = 32;
constexpr size_t kExcerptTail = 48;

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
  return std::string(begin > 0 ? kCutBefore : "")
      .append(after.substr(begin, end - begin))
      .append(end < after.size() ? kCutAfter : "");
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

Views split_lines(std::string_view text) {
  Views lines;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find('\n', start), text.size());
    lines.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return lines;
}

void compare(std::string_view before, std::string_view after, TextChange& change, const IdsOfLine& ids_in) {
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
    const auto old = std::find_if(next, last, [&](std::string_view was) {
      return differ_only_in_ids(was, line, ids_in ? ids_in(was) : Ids::any);
    });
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
  list(kRemovedLines, removed);
  list(kAddedLines, added);
  list(kUpdatedLines, updated);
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
      if (is_value && !words_now.contains(parts[i]) && names_person(parts, i) && !is_id(parts, i, Ids::any))
        return true;
    }
  }
  return false;
}

Difference first_difference(std::string_view before, std::string_view after, const IdsOfLine& ids_in) {
  const Views old_lines = split_lines(before);
  const Views new_lines = split_lines(after);
  std::optional<Difference> first_id;
  for (size_t i = 0;; ++i) {
    const std::string_view was = old_lines[i];
    const std::string_view is = new_lines[i];
    const size_t head = common_head(was, is);
    const Difference here{was.data() - before.data() + head, is.data() - after.data() + head};
    if (was != is && !differ_only_in_ids(was, is, ids_in ? ids_in(was) : Ids::any)) return here;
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
