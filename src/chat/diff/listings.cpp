#include "chat/diff/listings.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <regex>

#include "base/text.h"
#include "chat/diff/ids.h"
#include "chat/diff/text_change.h"

namespace hearth::chat {
namespace {

enum class Listed { status, commits, files };

// std::regex recurses on each character.
constexpr size_t kLongestEntry = 400;
constexpr size_t kLongestHeading = 120;
// So many letters and digits in a row are a key, and no name of a file.
constexpr size_t kShortestKey = 20;
// The first of these that a heading has says what it lists.
constexpr std::pair<std::string_view, Listed> kHeadingNouns[] = {
    {"status", Listed::status},   {"gitstatus", Listed::status}, {"git_status", Listed::status},
    {"commits", Listed::commits}, {"log", Listed::commits},      {"git_log", Listed::commits},
    {"files", Listed::files},     {"listing", Listed::files},    {"structure", Listed::files},
    {"tree", Listed::files},      {"items", Listed::files},      {"directories", Listed::files}};
// All the other words that it may have. "Files that you may delete:" is a rule.
constexpr std::string_view kHeadingFillers[] = {
    "the",       "of",     "in",      "is",      "are",    "here",    "this", "up",      "to",        "git",
    "directory", "folder", "current", "working", "recent", "showing", "file", "project", "workspace", "repository"};

// Qwen Code begins each line from git with this.
std::string_view without_git_prefix(std::string_view line) { return line.starts_with("git: ") ? line.substr(5) : line; }

std::optional<Listed> listed_under(std::string_view line) {
  line = trim(line);
  const bool marked =
      line.ends_with(':') || line.starts_with('#') || (line.starts_with('<') && !line.starts_with("</"));
  if (!marked || line.size() > kLongestHeading) return std::nullopt;
  std::optional<Listed> listed;
  const std::string lower = lower_case(line);
  for (const std::string_view word : split_words(lower)) {
    const auto* noun = std::ranges::find(kHeadingNouns, word, [](const auto& entry) { return entry.first; });
    if (noun != std::end(kHeadingNouns)) {
      listed = listed.value_or(noun->second);
    } else if (word.find_first_not_of("0123456789 #:<>*-") != std::string_view::npos &&
               std::ranges::count(kHeadingFillers, word) == 0) {
      return std::nullopt;
    }
  }
  return listed;
}

bool has_key(std::string_view text) {
  size_t run = 0;
  bool has_digit = false;
  for (const unsigned char c : text) {
    run = std::isalnum(c) != 0 ? run + 1 : 0;
    has_digit = run > 0 && (has_digit || std::isdigit(c) != 0);
    if (run >= kShortestKey && has_digit) return true;
  }
  return false;
}

// A name with a folder or an extension, or one like "Makefile". Only one that is `set_off` by quotation marks or by the
// branches of a tree may have spaces.
bool is_path(std::string_view name, bool set_off) {
  if (name.empty() || name.find_first_of(set_off ? "=:" : "=: \t") != std::string_view::npos || has_key(name)) {
    return false;
  }
  const auto is_letter = [](unsigned char c) { return std::isalpha(c) != 0; };
  return name.find('/') != std::string_view::npos || name.find('.') < name.size() - 1 ||
         (std::ranges::all_of(name, is_letter) && std::isupper(static_cast<unsigned char>(name[0])) != 0);
}

enum class Line {
  entry,
  other,  // prose, after which the list may go on
  end,
};

// A line of `git status --short`.
Line as_status(std::string_view line) {
  static const std::regex fixed(R"(\(clean\)|## \S+\.\.\.\S+( \[[a-z0-9, ]+\])?|\.\.\. \(truncated[^)]*\))");
  static const std::regex change(R"re(\s*[MTADRCU?!]{1,2} +(?:\S+ -> )?(?:"([^"]+)"|(\S+)))re");
  if (std::regex_match(line.begin(), line.end(), fixed)) return Line::entry;
  std::match_results<std::string_view::const_iterator> found;
  if (!std::regex_match(line.begin(), line.end(), found, change)) return Line::end;
  return is_path(found.str(1) + found.str(2), found[1].matched) ? Line::entry : Line::other;
}

// A line of `git log --oneline`.
Line as_commit(std::string_view line) {
  static const std::regex commit(R"(\s*([-*] )?([0-9a-f]{7,12}|[0-9a-f]{40}) \S.*)");
  return std::regex_match(line.begin(), line.end(), commit) ? Line::entry : Line::end;
}

// A line of `ls`, `find` or `tree`.
Line as_file(std::string_view line) {
  constexpr std::string_view kBranches[] = {"├", "└", "│", "─", "\u00a0"};
  bool in_tree = false;
  for (line = trim(line); !line.empty(); in_tree = true) {
    const auto* branch = std::ranges::find_if(kBranches, [&](std::string_view one) { return line.starts_with(one); });
    if (branch == std::end(kBranches)) break;
    line = trim_left(line.substr(branch->size()));
  }
  if (line.starts_with("- ")) line.remove_prefix(2);
  if (line.starts_with('<') || line.starts_with("```") || line.ends_with(':')) return Line::end;
  if (is_path(line, in_tree)) return Line::entry;
  return in_tree || line.find(' ') == std::string_view::npos ? Line::other : Line::end;
}

Line classify_line(std::string_view line, Listed listed, bool is_first) {
  if (trim(line).empty() || (is_first && line.starts_with("```"))) return is_first ? Line::other : Line::end;
  if (line.size() > kLongestEntry) return Line::end;
  return listed == Listed::status ? as_status(line) : listed == Listed::commits ? as_commit(line) : as_file(line);
}

}  // namespace

SplitText split_listings(std::string_view text) {
  SplitText split;
  std::optional<Listed> listed;
  for (const std::string_view line : split_lines(text)) {
    const Line kind =
        listed ? classify_line(without_git_prefix(trim_right(line)), *listed, split.listings.back().entries.empty())
               : Line::end;
    if (kind == Line::entry) {
      split.listings.back().entries.push_back(line);
      continue;
    }
    split.prose.append(line).push_back('\n');
    if (const auto next = listed_under(line); next || kind == Line::end) {
      listed = next;
      if (next) split.listings.push_back({line});
    }
  }
  return split;
}

}  // namespace hearth::chat
