#include "chat/format/client_text.h"

#include <algorithm>
#include <charconv>

#include "base/text.h"

namespace hearth::chat {
namespace {

// In UTF-8 each mark is these two bytes and one more.
constexpr std::string_view kMarkStart = "\xEF\xB7";
constexpr size_t kMarkBytes = 3;
enum Noncharacter : char {
  kBreak = '\x90',
  kOpenAnchor = '\x91',  // before the index of a message and a full stop
  kCloseAnchor = '\x92',
  kOwnMark = '\x93',  // before a digit, which says which of the four the client wrote
};

std::optional<Noncharacter> mark_at(std::string_view text, size_t at) {
  if (text.size() < at + kMarkBytes || text.compare(at, kMarkStart.size(), kMarkStart) != 0) return std::nullopt;
  const auto last = static_cast<unsigned char>(text[at + 2]);
  return last >= 0x90 && last <= 0x93 ? std::optional(static_cast<Noncharacter>(last)) : std::nullopt;
}

std::string& append_mark(Noncharacter mark, std::string& out) {
  return out.append(kMarkStart) += static_cast<char>(mark);
}

}  // namespace

void append_escaped(std::string_view text, const engine::Vocabulary& vocabulary, std::string& out) {
  std::vector<size_t> places;
  for (const char first : vocabulary.marker_starts() + kMarkStart[0]) {
    for (size_t at = text.find(first); at != std::string_view::npos; at = text.find(first, at + 1)) {
      if (mark_at(text, at) || vocabulary.marker_at(text.substr(at)) > 0) places.push_back(at);
    }
  }
  std::ranges::sort(places);
  size_t copied = 0;
  for (const size_t at : places) {
    if (at < copied) continue;
    out += text.substr(copied, at - copied);
    if (const auto mark = mark_at(text, at)) {
      append_mark(kOwnMark, out) += static_cast<char>('0' + (*mark - kBreak));
      copied = at + kMarkBytes;
      continue;
    }
    for (copied = at + 1; copied < text.size() && (text[copied] & 0xC0) == 0x80;) ++copied;
    append_mark(kBreak, out.append(text.substr(at, copied - at)));
  }
  out += text.substr(copied);
}

void append_escaped(const Markup& markup, const engine::Vocabulary& vocabulary, std::string& out) {
  const std::string_view text = markup.text();
  size_t copied = 0;
  for (const Range& trusted : markup.trusted_parts()) {
    append_escaped(text.substr(copied, trusted.begin - copied), vocabulary, out);
    out += text.substr(trusted.begin, trusted.size());
    copied = trusted.end;
  }
  append_escaped(text.substr(copied), vocabulary, out);
}

// A marker counts only within one trusted part, so a break need only end the part.
Markup unescaped(std::string_view printed) {
  Markup markup;
  size_t copied = 0;
  for (size_t at = printed.find(kMarkStart); at != std::string_view::npos; at = printed.find(kMarkStart, at + 1)) {
    const auto mark = mark_at(printed, at);
    if (!mark) continue;
    markup.trusted(printed.substr(copied, at - copied));
    copied = at + kMarkBytes;
    if (mark != kOwnMark || copied == printed.size() || printed[copied] < '0' || printed[copied] > '3') continue;
    markup.untrusted(std::string(kMarkStart) + static_cast<char>(kBreak + (printed[copied++] - '0')));
  }
  markup.trusted(printed.substr(copied));
  return markup;
}

void append_anchored(std::string_view escaped, size_t message, std::string& out) {
  const std::string_view words = strip_unicode(escaped);
  const size_t lead = words.empty() ? 0 : words.data() - escaped.data();
  append_mark(kOpenAnchor, out.append(escaped.substr(0, lead))).append(std::to_string(message)) += '.';
  append_mark(kCloseAnchor, out.append(words)) += escaped.substr(lead + words.size());
}

std::vector<std::optional<Range>> find_anchors(std::string_view exact, std::string_view anchored, size_t messages) {
  std::vector<std::pair<size_t, Range>> found;
  std::string bare;
  bare.reserve(anchored.size());
  bool open = false;
  size_t copied = 0;
  for (size_t at = anchored.find(kMarkStart); at != std::string_view::npos; at = anchored.find(kMarkStart, at + 1)) {
    const auto mark = mark_at(anchored, at);
    if (mark != kOpenAnchor && mark != kCloseAnchor) continue;
    bare += anchored.substr(copied, at - copied);
    copied = at + kMarkBytes;
    if (std::exchange(open, mark == kOpenAnchor)) {
      found.back().second.end = bare.size();
      if (open) found.pop_back();
    }
    if (!open) continue;
    size_t message = SIZE_MAX;
    const char* end = std::from_chars(anchored.data() + copied, anchored.data() + anchored.size(), message).ptr;
    copied = end - anchored.data();
    copied += anchored.substr(copied).starts_with('.') ? 1 : 0;
    found.push_back({message, {bare.size(), 0}});
  }
  if (open) found.pop_back();
  bare += anchored.substr(copied);

  const size_t head = bare == exact ? exact.size() : std::ranges::mismatch(bare, exact).in1 - bare.begin();
  const size_t tail =
      std::mismatch(bare.rbegin(), bare.rend() - head, exact.rbegin(), exact.rend() - head).first - bare.rbegin();
  std::vector<std::optional<Range>> places(messages);
  size_t next = 0;
  for (auto [message, range] : found) {
    // A text that is printed twice, or out of its order, has its first place or none.
    if (message < next || message >= messages) continue;
    if (range.end > head || (range.begin == head && bare != exact)) {
      if (range.begin < bare.size() - tail) continue;
      range = {range.begin + exact.size() - bare.size(), range.end + exact.size() - bare.size()};
    }
    places[message] = range;
    next = message + 1;
  }
  return places;
}

}  // namespace hearth::chat
