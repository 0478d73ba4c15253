#include "api/people.h"

#include <algorithm>
#include <array>
#include <map>
#include <sstream>

#include "base/text.h"
#include "base/unicode.h"
#include "io/file.h"

namespace hearth::api {
namespace {

using Columns = std::vector<std::string>;

// Longer than the words of a name or a heading, which a slip could put in the key's place.
constexpr size_t kShortestKey = 16;
constexpr std::string_view kSeparators = ",;:=";
// The headings of the name's column, the key's and the group's, without spaces or "API".
const std::array<std::vector<std::string_view>, 3> kHeadings = {
    {{"name", "user", "username", "person"}, {"key", "keys", "token", "secret"}, {"group", "team"}}};

// Splits at any of `separators` outside quotes, up to a comment. Nothing if a quote is not closed.
std::optional<Columns> split_columns(std::string_view line, std::string_view separators, size_t most = SIZE_MAX) {
  Columns columns(1);
  for (size_t at = 0; at < line.size(); ++at) {
    const char c = line[at];
    if (c == '#' && (at == 0 || kSpaces.find(line[at - 1]) != std::string_view::npos)) break;
    if ((c == '"' || c == '\'') && trim(columns.back()).empty()) {
      const size_t end = line.find(c, at + 1);
      if (end == std::string_view::npos) return std::nullopt;
      columns.back() = line.substr(at + 1, end - at - 1);
      at = end;
    } else if (separators.find(c) == std::string_view::npos || columns.size() == most) {
      columns.back() += c;
    } else if (separators != kSpaces || !columns.back().empty()) {
      columns.emplace_back();
    }
  }
  for (std::string& column : columns) column = trim(column);
  while (!columns.empty() && columns.back().empty()) columns.pop_back();
  return columns;
}

bool has_punctuation(std::string_view text) { return text.find_first_of(kSeparators) != std::string_view::npos; }

// A key may hold any punctuation, so only what follows the name says how a line is split. A space stands for any
// blanks.
char separator_in(std::string_view line) {
  const Columns words = split_columns(line, kSpaces).value_or(Columns());
  if (words.size() > 1 && !has_punctuation(words[0]) && words[1].size() >= kShortestKey) {
    // The second word is the key, unless it starts as "Lee," does in a spreadsheet's "Ann Lee,KEY".
    const size_t sign = words[1].find_first_of(kSeparators);
    if (sign >= kShortestKey || (sign > 0 && (words[1][sign] == ':' || words[1][sign] == '='))) return ' ';
  }
  const Columns halves = split_columns(line, kSeparators, 2).value_or(Columns());
  if (halves.size() > 1 && halves[0].find('\t') == std::string::npos) {
    const size_t at = line.find_first_of(kSeparators, line.find(halves[0]) + halves[0].size());
    if (at != std::string_view::npos) return line[at];
  }
  return split_columns(line, "\t").value_or(Columns()).size() > 1 ? '\t' : ' ';
}

std::optional<Columns> columns_of(std::string_view line, char separator) {
  if (separator == ' ') return split_columns(line, kSpaces);
  if (separator != ':' && separator != '=') return split_columns(line, {&separator, 1});
  const size_t at = line.find(separator);
  const auto name = split_columns(line.substr(0, at), "");
  auto columns = split_columns(line.substr(at + 1), kSpaces);
  if (!name || !columns) return std::nullopt;
  columns->insert(columns->begin(), name->empty() ? "" : name->front());
  return columns;
}

// Where a heading row puts the name, the key and the group.
using Layout = std::array<std::optional<size_t>, 3>;

// Nothing unless the row is a heading.
std::optional<Layout> layout_of(const Columns& row) {
  Layout layout;
  size_t place = 0;
  for (const std::string& column : row) {
    if (column.size() >= kShortestKey) return std::nullopt;
    std::string word = lower_case(column);
    std::erase_if(word, [](char c) { return c == ' ' || c == '_' || c == '-'; });
    if (word == "api") continue;
    if (word.starts_with("api")) word.erase(0, 3);
    for (size_t i = 0; i < layout.size(); ++i) {
      if (std::ranges::count(kHeadings[i], word) > 0) layout[i] = place;
    }
    ++place;
  }
  return layout[0] && layout[1] ? std::optional(layout) : std::nullopt;
}

// The name, the key and perhaps the group. A column under another heading, such as a note, is left out.
Columns in_order(const Columns& row, const Layout& layout) {
  Columns columns;
  for (const auto& place : layout) columns.push_back(place && *place < row.size() ? row[*place] : "");
  if (columns.back().empty()) columns.pop_back();
  return columns;
}

bool has_digit(std::string_view text) { return text.find_first_of("0123456789") != std::string_view::npos; }

Result<> check_columns(const Columns& columns) {
  constexpr std::string_view kQuote = "put quotes round a name that has a space";
  if (columns.size() < 2 || columns.size() > 3 || columns[0].empty()) {
    return fail("write NAME KEY, or NAME KEY GROUP, and {}", kQuote);
  }
  const std::string& key = columns[1];
  const bool group_could_be_key = columns.size() == 3 && columns[2].size() >= kShortestKey && has_digit(columns[2]);
  if (group_could_be_key && (key.size() < kShortestKey || !has_digit(key))) {
    return fail("the key seems to be in the group's place; {}", kQuote);
  }
  if (key.size() < kShortestKey) {
    return fail("the second word must be a key of {} characters or more, as `openssl rand -hex 16` makes",
                kShortestKey);
  }
  if (!std::ranges::all_of(key, [](char c) { return c > ' ' && c <= '~'; })) {
    return fail("a key must be printable ASCII, without spaces");
  }
  const auto has_control = [](const std::string& column) {
    return std::ranges::any_of(column, [](unsigned char c) { return c < ' ' || c == 0x7F; });
  };
  return std::ranges::any_of(columns, has_control) ? fail("a name or a group has a control character") : Result<>();
}

}  // namespace

Result<std::vector<Member>> read_members(const std::filesystem::path& file) {
  const auto bytes = io::read_text(file);
  HEARTH_TRY(bytes);
  const auto text = normalize_typed(*bytes);
  if (!text || text->find('\0') != std::string::npos) return fail("{} is not UTF-8; save it as that", file.string());
  std::istringstream in(*text);
  std::vector<Member> members;
  std::map<Group, std::string> groups;
  std::optional<Layout> layout;
  std::optional<char> table_separator;
  size_t number = 0;
  for (std::string line; std::getline(in, line);) {
    ++number;
    const auto wrong = [&](std::string_view why) { return fail("{}, line {}: {}", file.string(), number, why); };
    // Under a spreadsheet's heading, every row is split as that is.
    const char separator = table_separator.value_or(separator_in(trim(line)));
    const auto row = columns_of(trim(line), separator);
    if (!row) return wrong("a quote is not closed");
    if (row->empty()) continue;
    if (const auto heading = members.empty() && !layout ? layout_of(*row) : std::nullopt) {
      layout = heading;
      if (separator == ',' || separator == ';') table_separator = separator;
      continue;
    }
    // Between spaces, one word too many may be a part of the name.
    const bool follows_heading =
        layout && (separator != ' ' || row->size() <= static_cast<size_t>(std::ranges::count_if(
                                                          *layout, &std::optional<size_t>::has_value)));
    const Columns words = follows_heading ? in_order(*row, *layout) : *row;
    if (const auto checked = check_columns(words); !checked) return wrong(checked.error().message);

    const std::string group = words.size() == 3 ? "group " + words[2] : "person " + words[0];
    const Member member{{words[0], Group::named(group)}, words[1]};
    if (groups.try_emplace(member.person.group, group).first->second != group) {
      return wrong("its group has the same hash as another; rename one of them");
    }
    for (const Member& other : members) {
      if (other.key == member.key) return wrong("an earlier line has the same key");
      if (other.person.name == member.person.name && other.person.group != member.person.group) {
        return wrong("an earlier line puts this name in another group");
      }
    }
    members.push_back(member);
  }
  if (members.empty()) return fail("{} names nobody; write a line NAME KEY for each person", file.string());
  return members;
}

}  // namespace hearth::api
