// The text of a note on the system text and the tools: how it is written, and how it loses the lines that the client
// has since taken out. The journal holds notes as text, so their headings are a part of the store's format. Each object
// is for one thread.
#pragma once

#include <map>
#include <unordered_map>

#include "chat/diff/system_change.h"

namespace hearth::chat {

// A note begins with one of these.
inline constexpr std::string_view kUnchangedNote =
    "Update to the system text: it is again exactly as it was first given.";
inline constexpr std::string_view kWholeNote = "Update to the system text, in place of any earlier update.";
inline constexpr std::string_view kFurtherNote = "Update to the system text, in addition to the earlier updates.";

// What it says of tools comes last, and begins with one of these.
inline constexpr std::string_view kToolChanged = "The definition of the tool ";
inline constexpr std::string_view kToolRedefined = "This tool has a new definition:";
inline constexpr std::string_view kToolAdded = "This tool is new:";
inline constexpr std::string_view kNoTools = "No tool is available any more. Answer in text, and do not call a tool.";
inline constexpr std::string_view kToolsRemoved = "These tools are no longer available, and cannot be called:";

// What a note says of the system text, each line after a line break. It never quotes a line that has gone.
std::string note_text(const SystemChange& change);

// A note without what it says of tools.
std::string without_tools(std::string_view note);

// False if a line of the change would be taken for one of a note's own headings.
bool can_be_quoted(const SystemChange& change);

// Takes out of a conversation's earlier notes all that its system text no longer has.
class NoteReviser {
 public:
  using Notes = std::map<size_t, std::string>;  // in the order of the conversation

  // `system` is the client's, and must outlive the reviser. `was_entry` says whether a line has been an entry of a list
  // in this conversation, as in listings.h.
  NoteReviser(std::span<const std::string> system, std::function<bool(std::string_view)> was_entry);

  // The notes keep each of `added` once, and no other line that they give as new. Returns those that they lack.
  // Only the notes from `first_valid` on keep any, since a later one has replaced the others.
  std::vector<std::string> revise(Notes& notes, size_t first_valid, std::vector<std::string> added);

 private:
  bool still_has(std::string_view line);
  bool still_has_part(std::string_view part);

  const std::span<const std::string> system_;
  const std::function<bool(std::string_view)> was_entry_;
  const HarmlessIds harmless_;
  std::unordered_set<std::string_view> lines_;
  // These two are filled at their first use.
  std::unordered_multimap<std::string, std::string_view> by_words_;  // the lines, by without_ids()
  std::vector<std::pair<std::string_view, Words>> split_;
};

}  // namespace hearth::chat
