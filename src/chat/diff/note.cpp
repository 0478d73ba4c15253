#include "chat/diff/note.h"

#include <algorithm>
#include <utility>

namespace hearth::chat {
namespace {

// Each of these is followed by the heading that the list has in the system text, and then by entries.
constexpr std::string_view kWholeList = "This list now reads, in full:";
constexpr std::string_view kGrownList = "This list has these entries as well:";
constexpr std::string_view kNoEntries = "(none)";
constexpr std::string_view kSectionHeadings[] = {kRemovedLines, kAddedLines, kUpdatedLines, kWholeList, kGrownList};
constexpr std::string_view kToolHeadings[] = {kToolChanged, kToolRedefined, kToolAdded, kNoTools, kToolsRemoved};
// A line is compared with no more than this many that look like it. One that is not found leaves its note.
constexpr size_t kMostLookAlikes = 64;

bool begins_section(std::string_view line) { return std::ranges::count(kSectionHeadings, line) > 0; }

bool begins_tools(std::string_view line) {
  return std::ranges::any_of(kToolHeadings, [&](std::string_view heading) { return line.starts_with(heading); });
}

struct QuotedLine {
  std::string_view text;
  bool stays = false;
};

struct NoteSection {
  std::string_view heading;
  std::vector<QuotedLine> lines;
};

// Its views are into the note's text.
struct ParsedNote {
  explicit ParsedNote(std::string_view text) : opening(text.substr(0, text.find('\n'))) {
    for (const std::string_view line : split_lines(text)) {
      if (line.data() == text.data()) continue;
      if (begins_tools(line)) {
        tools = text.substr(line.data() - text.data() - 1);
        break;
      }
      if (begins_section(line) || sections.empty()) {
        sections.push_back({line});
      } else {
        sections.back().lines.push_back({line});
      }
    }
  }

  // A note that took the place of the earlier ones still does so when it has nothing else left to say.
  std::string text() const {
    std::string body;
    for (const NoteSection& section : sections) {
      std::string lines;
      for (const QuotedLine& line : section.lines) {
        if (line.stays) lines.append("\n").append(line.text);
      }
      if (!lines.empty()) body.append("\n").append(section.heading).append(lines);
    }
    body += tools;
    if (body.empty()) return std::string(opening == kFurtherNote ? "" : kUnchangedNote);
    return std::string(opening) + body;
  }

  std::string_view opening;
  std::vector<NoteSection> sections;
  std::string_view tools;
};

// Lets one of `quoted` stay for each of `added`: an equal one, or else one with other ids. Returns the rest of `added`.
std::vector<std::string> claim(const std::vector<QuotedLine*>& quoted, std::vector<std::string> added,
                               const HarmlessIds& harmless) {
  for (const bool exactly : {true, false}) {
    const auto key = [&](std::string_view line) { return exactly ? std::string(line) : without_ids(line); };
    std::multimap<std::string, QuotedLine*> open;
    for (QuotedLine* line : quoted) {
      if (!line->stays) open.emplace(key(line->text), line);
    }
    std::vector<std::string> rest;
    for (std::string& line : added) {
      auto [at, end] = open.equal_range(key(line));
      const auto fits = [&] { return exactly || differ_only_in_ids(at->second->text, line, harmless.in(line)); };
      size_t tried = 0;
      while (at != end && tried < kMostLookAlikes && !fits()) ++at, ++tried;
      if (at == end || tried == kMostLookAlikes) {
        rest.push_back(std::move(line));
        continue;
      }
      at->second->stays = true;
      open.erase(at);
    }
    added = std::move(rest);
  }
  return added;
}

}  // namespace

std::string note_text(const SystemChange& change) {
  std::string text = TextChange{.updated = change.prose.updated, .added = change.prose.added}.text();
  for (const ListingChange& listing : change.listings) {
    text.append("\n").append(listing.is_whole ? kWholeList : kGrownList).append("\n").append(listing.heading);
    for (const std::string& entry : listing.entries) text.append("\n").append(entry);
    if (listing.entries.empty()) text.append("\n").append(kNoEntries);
  }
  return text;
}

std::string without_tools(std::string_view note) {
  return std::string(note.substr(0, note.size() - ParsedNote(note).tools.size()));
}

bool can_be_quoted(const SystemChange& change) {
  const auto is_heading = [](std::string_view line) { return begins_section(line) || begins_tools(line); };
  return std::ranges::none_of(change.prose.added, is_heading) && std::ranges::none_of(change.prose.updated, is_heading);
}

NoteReviser::NoteReviser(std::span<const std::string> system, std::function<bool(std::string_view)> was_entry)
    : system_(system), was_entry_(std::move(was_entry)), harmless_(system) {
  for (const std::string& text : system_) {
    for (const std::string_view line : split_lines(text)) lines_.insert(line);
  }
}

std::vector<std::string> NoteReviser::revise(Notes& notes, size_t first_valid, std::vector<std::string> added) {
  std::vector<ParsedNote> parsed;
  parsed.reserve(notes.size());
  std::vector<QuotedLine*> given_as_new;
  for (const auto& [place, text] : notes) {
    for (NoteSection& section : parsed.emplace_back(text).sections) {
      const bool is_list = section.heading == kWholeList || section.heading == kGrownList;
      const bool list_stays = is_list && !section.lines.empty() && lines_.contains(section.lines[0].text);
      for (QuotedLine& line : section.lines) {
        line.stays = is_list ? list_stays : section.heading == kUpdatedLines && still_has(line.text);
        if (section.heading == kAddedLines && place >= first_valid) given_as_new.push_back(&line);
      }
    }
  }
  added = claim(given_as_new, std::move(added), harmless_);

  auto note = parsed.begin();
  bool follows_another = false;
  for (auto& [place, text] : notes) {
    // Release 0.2 gave the entries that a list gained and lost under these two headings.
    for (NoteSection& section : note->sections) {
      if (section.heading != kAddedLines && section.heading != kRemovedLines) continue;
      for (QuotedLine& line : section.lines) line.stays = line.stays || was_entry_(line.text);
    }
    text = (note++)->text();
    if (text == kUnchangedNote && !follows_another) text.clear();
    follows_another = follows_another || !text.empty();
  }
  return added;
}

// Whether the system text has this line, perhaps with other ids.
bool NoteReviser::still_has(std::string_view line) {
  if (lines_.contains(line)) return true;
  if (by_words_.empty()) {
    for (const std::string_view own : lines_) by_words_.emplace(without_ids(own), own);
  }
  auto [at, end] = by_words_.equal_range(without_ids(line));
  for (size_t tried = 0; at != end && tried < kMostLookAlikes; ++at, ++tried) {
    if (differ_only_in_ids(line, at->second, harmless_.in(at->second))) return true;
  }
  std::string_view part = line;
  if (part.starts_with(kCutBefore)) part.remove_prefix(kCutBefore.size());
  if (part.ends_with(kCutAfter)) part.remove_suffix(kCutAfter.size());
  return part != line && still_has_part(part);
}

// The same for the part of a long line that a note quotes.
bool NoteReviser::still_has_part(std::string_view part) {
  if (split_.empty()) {
    for (const std::string_view own : lines_) split_.emplace_back(own, split_words(own));
  }
  const Words words = split_words(part);
  return std::ranges::any_of(
      split_, [&](const auto& own) { return occurs_but_for_ids(words, own.second, harmless_.in(own.first)); });
}

}  // namespace hearth::chat
