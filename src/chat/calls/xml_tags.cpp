#include "chat/calls/xml_tags.h"

#include <algorithm>
#include <optional>
#include <string>

#include "base/text.h"

namespace hearth::chat {
namespace {

constexpr std::string_view kTagWords[] = {"tool_call", "function", "parameter"};
constexpr size_t kMostSlips = 2;
constexpr size_t kShortestAbbreviation = 4;
constexpr size_t kLongestBareTag = 96;

std::optional<XmlTag> exact_tag(std::string_view text) {
  using enum XmlTag::Kind;
  if (text == kOpenCall || text == kCloseCall) return XmlTag{call, text == kCloseCall, true};
  if (text == kCloseFunction || text == kCloseParameter) {
    return XmlTag{text == kCloseFunction ? function : parameter, true, true};
  }
  if (!text.ends_with('>') || (!text.starts_with(kOpenFunction) && !text.starts_with(kOpenParameter)))
    return std::nullopt;
  const size_t start = text.find('=') + 1;
  const std::string_view name = trim(text.substr(start, text.size() - start - 1));
  if (name.empty() || name.find_first_of("\"'>") != std::string_view::npos) return std::nullopt;
  return XmlTag{text.starts_with(kOpenFunction) ? function : parameter, false, true, false, name};
}

// What is left of "=path>" or ` name="path">`.
std::string_view name_in(std::string_view rest) {
  constexpr std::string_view kAround = " \"'<>:/";
  rest.remove_prefix(rest.rfind('=') + 1);
  rest.remove_prefix(std::min(rest.find_first_not_of(kAround), rest.size()));
  return rest.substr(0, rest.find_last_not_of(kAround) + 1);
}

std::optional<XmlTag> misspelt_tag(std::string_view text) {
  const bool slash = text.substr(0, 3).find('/') != std::string_view::npos;
  const bool closing = slash && text.find('=') == std::string_view::npos;
  const std::string_view bracket = slash ? "</" : "<";
  const size_t word_end = std::min(text.find_first_of("=> ", 2), text.size());
  std::optional<XmlTag> best;
  size_t fewest = text.starts_with('<') ? kMostSlips + 1 : kMostSlips;
  for (size_t kind = 0; kind < std::size(kTagWords); ++kind) {
    const std::string head = std::string(bracket).append(kTagWords[kind]);
    const bool abbreviates =
        word_end >= bracket.size() + kShortestAbbreviation && head.starts_with(text.substr(0, word_end));
    for (const size_t wanted : {word_end, head.size(), head.size() + 1}) {
      const size_t length = std::min({wanted, text.size(), head.size() + kMostSlips});
      const size_t slips = std::min(edit_distance(text.substr(0, length), head), abbreviates ? kMostSlips : SIZE_MAX);
      if (slips >= fewest) continue;
      fewest = slips;
      best = {static_cast<XmlTag::Kind>(kind), closing, false, false, name_in(text.substr(length))};
    }
  }
  return best;
}

bool may_be_bare_tag(std::string_view word) {
  return word.size() <= kLongestBareTag && word.find_first_of(kSpaces) == std::string_view::npos;
}

void find_tags_in_line(std::string_view line, size_t offset, std::vector<XmlTag>& tags) {
  const std::string_view words = trim(line);
  const size_t indent = line.size() - trim_left(line).size();
  const auto add = [&](std::optional<XmlTag> tag, size_t begin, size_t length) {
    if (!tag) return false;
    tag->own_line = begin == 0 && length == words.size();
    tag->begin = offset + begin;
    tag->end = offset + (begin + length == indent + words.size() ? line.size() : begin + length);
    tags.push_back(*tag);
    return true;
  };
  // A line of one word is taken whole, so a bracket too many or too few is a slip like any other.
  const bool one_word = may_be_bare_tag(words) && (words.starts_with('<') || words.ends_with('>'));
  if (one_word && std::ranges::count(words, '<') + std::ranges::count(words, '>') <= 3 && !exact_tag(words)) {
    const size_t last = words.rfind('<');
    const bool ends_value =
        last != std::string_view::npos && last > 1 && !words.starts_with("</<") && exact_tag(words.substr(last));
    const bool begins_value = exact_tag(words.substr(0, words.find('>') + 1)) && !words.ends_with(">>");
    if (!ends_value && !begins_value && add(misspelt_tag(words), indent, words.size())) return;
  }
  for (size_t at = line.find('<'); at != std::string_view::npos; at = line.find('<', at + 1)) {
    const size_t stop = std::min(line.find_first_of("<>", at + 1), indent + words.size());
    const std::string_view text = line.substr(at, stop - at + (stop < line.size() && line[stop] == '>' ? 1 : 0));
    const bool at_edge = at == indent || at + text.size() == indent + words.size();
    if (!add(exact_tag(text), at, text.size()) && at_edge) add(misspelt_tag(text), at, text.size());
  }
}

}  // namespace

std::vector<XmlTag> find_tags(std::string_view text) {
  std::vector<XmlTag> tags;
  for (size_t at = 0; at < text.size();) {
    const size_t end = std::min(text.find('\n', at), text.size());
    find_tags_in_line(text.substr(at, end - at), at, tags);
    at = end + 1;
  }
  return tags;
}

size_t tagless_length(std::string_view line) {
  if (may_be_bare_tag(trim(line))) return 0;
  const size_t bracket = std::min(line.find('<'), line.size());
  return trim(line.substr(0, bracket)).empty() ? 0 : bracket;
}

}  // namespace hearth::chat
