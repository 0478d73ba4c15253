#include "chat/diff/ids.h"

#include <algorithm>
#include <cctype>
#include <regex>
#include <span>

#include "base/text.h"

namespace hearth::chat {
namespace {

// No id is longer, and std::regex recurses on each character.
constexpr size_t kLongestId = 128;
// How far a weekday may stand from its date, in words and the gaps between them.
constexpr size_t kDateReach = 4;
// How far a value may stand behind the label that makes it a person's, counted the same way.
constexpr size_t kLabelReach = 6;
// How far from a value its sentence is read, counted the same way.
constexpr size_t kSentenceReach = 64;
constexpr std::string_view kPersonLabels[] = {"user", "account", "customer", "tenant"};
constexpr std::string_view kSecretLabels[] = {
    "key",       "keys",   "apikey",     "token",       "secret", "secrets",       "password",
    "passwords", "passwd", "pass",       "pin",         "otp",    "passphrase",    "passcode",
    "bearer",    "cookie", "credential", "credentials", "auth",   "authorization", "signature"};
// What a UUID or a run of hex digits is called when it is no secret.
constexpr std::string_view kIdLabels[] = {
    "id",   "uuid", "session", "sess", "request", "req",   "message", "msg",  "conversation", "thread",   "turn",
    "task", "job",  "run",     "call", "trace",   "build", "commit",  "head", "hash",         "revision", "nonce"};
// Agents name a scratch folder after their session. Any other path may be that of a webhook.
constexpr std::string_view kLocalFolders[] = {"/tmp/", "/private/", "/var/", "/home/", "/Users/", "/root/", "~/"};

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

bool matches(std::string_view word, const std::regex& pattern) {
  return word.size() <= kLongestId && std::regex_match(word.begin(), word.end(), pattern);
}

// The runs of letters, in lower case. "accessKey_ID" has three.
std::vector<std::string> name_parts(std::string_view text) {
  std::vector<std::string> parts;
  unsigned char previous = ' ';
  for (const unsigned char c : text) {
    const bool begins = std::isalpha(previous) == 0 || (std::islower(previous) != 0 && std::isupper(c) != 0);
    previous = c;
    if (std::isalpha(c) == 0) continue;
    if (begins) parts.emplace_back();
    parts.back() += static_cast<char>(std::tolower(c));
  }
  return parts;
}

// The word at `index`, or nothing beyond either end of the line.
std::string_view word_at(const Words& words, size_t index) { return index < words.size() ? words[index] : ""; }

bool is_date_or_time(const Words& words, size_t index) {
  constexpr auto kAnyCase = std::regex::icase;
  static const std::regex time(R"(\d\d?:\d\d(:\d\d(\.\d+)?)?(z|[ap]m|[+-]\d\d:?\d\d)?)", kAnyCase);
  static const std::regex date(R"((\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[/.-]\d\d?[/.-]\d{4})(T\d\d:\d\d[\d:.+Z-]*)?)");
  static const std::regex month(
      "(Jan(uary)?|Feb(ruary)?|Mar(ch)?|Apr(il)?|May|June?|July?|Aug(ust)?|Sep(t|tember)?|Oct(ober)?|(Nov|Dec)(ember)?"
      ")");
  static const std::regex weekday("(Mon|Tue|Wed|Thu|Fri|Sat|Sun|(Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day)");
  static const std::regex day_or_year(R"(\d\d?(st|nd|rd|th)?|(19|20)\d\d)");
  static const std::regex half_day("[ap]m", kAnyCase);

  const std::string_view word = words[index];
  const size_t first = index - std::min(index, kDateReach);
  const auto around = std::span(words).subspan(first, std::min(words.size(), index + kDateReach + 1) - first);
  const auto near = [&](const std::regex& pattern) {
    return std::ranges::any_of(around, [&](std::string_view other) { return matches(other, pattern); });
  };
  // Only a day or "of" may stand between a number and its month.
  const auto leads_to_month = [&](size_t next, size_t beyond) {
    const std::string_view between = word_at(words, next);
    return matches(between, month) ||
           ((between == "of" || matches(between, day_or_year)) && matches(word_at(words, beyond), month));
  };
  if (matches(word, time) || matches(word, date)) return true;
  if (matches(word, day_or_year)) return leads_to_month(index - 2, index - 4) || leads_to_month(index + 2, index + 4);
  if (matches(word, month)) return near(day_or_year);
  if (matches(word, weekday)) return near(month) || near(date);
  return matches(word, half_day) && near(time);
}

// Whether the sentence mentions a secret up to the word at `index`, or with `to_its_end` anywhere.
bool sentence_has_secret(const Words& words, size_t index, bool to_its_end) {
  const auto ends_sentence = [&](size_t i) { return words[i] == ". " || words[i] == "! " || words[i] == "? "; };
  size_t first = index;
  size_t last = index;
  while (first > 0 && index - first < kSentenceReach && !ends_sentence(first)) --first;
  while (to_its_end && last + 1 < words.size() && last - index < kSentenceReach && !ends_sentence(last)) ++last;
  return std::ranges::any_of(std::span(words).subspan(first, last - first + 1),
                             [](std::string_view word) { return mentions_secret(word.substr(0, kLongestId)); });
}

bool in_local_path(const Words& words, size_t index) {
  std::string path;
  for (const std::string_view word : std::span(words).first(index).last(std::min(index, kSentenceReach))) path += word;
  path.erase(0, path.find_last_of(" \t`'\"(=") + 1);
  return std::ranges::any_of(kLocalFolders, [&](std::string_view folder) { return path.starts_with(folder); });
}

// Whether hex digits are called an id, as in "Session: …", "HEAD is …" and "req_…".
bool has_id_label(const Words& words, size_t index) {
  const auto is_label = [](std::string_view name) {
    const std::vector<std::string> parts = name_parts(name);
    return !parts.empty() && std::ranges::count(kIdLabels, parts.back()) > 0;
  };
  return is_label(words[index].substr(0, words[index].find_first_of("_-"))) ||
         is_label(word_at(words, index - (word_at(words, index - 2) == "is" ? 4 : 2)));
}

// The label of a line that gives the checked-out branch or a count of changed files. Empty for any other line.
std::string_view git_state_label(std::string_view line) {
  static const std::regex state(
      R"((\s*(?:git: |- )?(?:Current branch:|Git branch:|On branch|"latestGitBranchName":)) "?[\w./+-]+"?,?|)"
      R"((- Status:) (?:clean|(?:\d+ (?:staged|modified|untracked|conflicts)(?:, )?)+))");
  if (line.size() > kLongestId || (line.find("ranch") == std::string_view::npos && !line.starts_with("- Status:"))) {
    return {};
  }
  std::match_results<std::string_view::const_iterator> found;
  if (!std::regex_match(line.begin(), line.end(), found, state)) return {};
  return line.substr(0, found.length(1) + found.length(2));
}

// True of every id, and of few other words.
bool may_be_id(std::string_view word) {
  const bool short_name = !word.empty() && word.size() <= 9 && std::isupper(static_cast<unsigned char>(word[0])) != 0;
  return short_name || word == "am" || word == "pm" || word.find_first_of("0123456789") != std::string_view::npos;
}

// Whether `part` is what `line` has from `start` on, but for ids and the gaps at its two ends.
bool aligns(const Words& part, const Words& line, size_t start, Ids which) {
  const auto all_differences = [&](const auto& allowed) {
    for (size_t i = 0; i < part.size(); ++i) {
      const std::string_view word = line[start + i];
      const bool cut = (i == 0 && word.ends_with(part[i])) || (i + 1 == part.size() && word.starts_with(part[i]));
      if (word != part[i] && !(cut && !is_word_byte(part[i], 0)) && !allowed(i)) return false;
    }
    return true;
  };
  return all_differences([&](size_t i) { return may_be_id(part[i]) && may_be_id(line[start + i]); }) &&
         all_differences([&](size_t i) { return is_id(part, i, which) && is_id(line, start + i, which); });
}

}  // namespace

Words split_words(std::string_view line) {
  Words parts;
  for (size_t start = 0, at = 1; start < line.size(); ++at) {
    if (at < line.size() && is_word_byte(line, at) == is_word_byte(line, start)) continue;
    parts.push_back(line.substr(start, at - start));
    start = at;
  }
  return parts;
}

bool is_id(const Words& words, size_t index, Ids which) {
  static const std::regex hex(R"((\w+[_-])?([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}))",
                              std::regex::icase);
  static const std::regex label(R"(([\w-]*[_-])?([iI][dD]|uuid|UUID|[nN]once|[tT]imestamp)|\w*[a-z]I[dD])");
  static const std::regex value(R"([\w:.-]*\d[\w:.-]*)");

  if (is_date_or_time(words, index)) return which == Ids::any || !sentence_has_secret(words, index, false);
  if (which == Ids::dates || names_person(words, index)) return false;
  const bool labelled = matches(word_at(words, index - 2), label) && matches(words[index], value);
  if (!labelled && !matches(words[index], hex)) return false;
  if (which == Ids::any) return true;
  return (labelled || has_id_label(words, index) || in_local_path(words, index)) &&
         !sentence_has_secret(words, index, true);
}

bool differ_only_in_ids(std::string_view before, std::string_view after, Ids which) {
  // One long line must not be split again for each of many short ones.
  if (std::max(before.size(), after.size()) > 4 * std::min(before.size(), after.size()) + 2 * kLongestId) return false;
  if (const std::string_view label = git_state_label(before); which != Ids::dates && !label.empty()) {
    return label == git_state_label(after);
  }
  const Words was = split_words(before);
  const Words is = split_words(after);
  if (was.size() != is.size()) return false;
  for (size_t i = 0; i < was.size(); ++i) {
    if (was[i] != is[i] && !(is_id(was, i, which) && is_id(is, i, which))) return false;
  }
  return true;
}

bool occurs_but_for_ids(const Words& part, const Words& line, Ids which) {
  for (size_t start = 0; start + part.size() <= line.size(); ++start) {
    if (aligns(part, line, start, which)) return true;
  }
  return false;
}

std::string without_ids(std::string_view line) {
  std::string rest(git_state_label(line));
  for (const std::string_view word : rest.empty() ? split_words(line) : Words()) rest += may_be_id(word) ? "" : word;
  return rest;
}

bool names_person(const Words& words, size_t index) {
  for (const std::string_view part : std::span(words).first(index + 1).last(std::min(index, kLabelReach) + 1)) {
    const std::string word = lower_case(part.substr(0, kLongestId));
    const auto within = [&](std::string_view label) { return word.find(label) != std::string::npos; };
    if (std::ranges::any_of(kPersonLabels, within)) return true;
  }
  return false;
}

bool is_local_line(std::string_view line) {
  const auto has = [&](std::string_view part) { return line.find(part) != std::string_view::npos; };
  const auto has_path = [&](std::string_view folder) { return folder != "~/" && has(folder); };
  if (std::ranges::any_of(kLocalFolders, has_path)) return true;
  if ((line.starts_with('#') || line.starts_with("---")) && has(".md")) return true;
  const Words words = has("20") && line.size() <= 2 * kLongestId ? split_words(line) : Words();
  for (size_t i = 0; i < words.size(); ++i) {
    if (may_be_id(words[i]) && is_date_or_time(words, i)) return true;
  }
  return false;
}

bool mentions_secret(std::string_view text) {
  return std::ranges::any_of(name_parts(text),
                             [](const std::string& part) { return std::ranges::count(kSecretLabels, part) > 0; });
}

}  // namespace hearth::chat
