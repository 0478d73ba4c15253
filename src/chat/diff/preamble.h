// The opening of a prompt, and which changes to it a note can state. Plain values.
#pragma once

#include "chat/conversation.h"
#include "chat/diff/stabilization.h"
#include "chat/diff/system_change.h"

namespace hearth::chat {

// How well an earlier preamble could stand for a request's own.
enum class Fit { none, small_change, ids_only, same };

// The tools and the leading system messages.
struct Preamble {
  static Preamble of(const Conversation& conversation);
  // It is stored.
  Hash hash() const;

  std::vector<std::string> system;
  std::vector<std::string> tools;
};

// The name in a tool's definition.
std::string tool_name(std::string_view definition);

// How one preamble differs from another.
struct PreambleChange {
  // In words for the model, each line after a line break. Empty if only the order of the tools differs.
  std::string text() const;
  // Whether the system text has lost or reworded a line. No note can undo that, since a model cannot unsee the line.
  bool loses_words() const { return !system.prose.removed.empty(); }

  SystemChange system;
  std::string tools;  // their part of text()
  // A tool has another definition, or has gone while others stay. A model heeds a note on that less than a new list.
  bool alters_tools = false;
  Stabilization stated;
  Fit fit = Fit::same;  // but for lost words
};

// Nothing when the change is too large for a note, has moved lines, or names another person.
std::optional<PreambleChange> describe_change(const Preamble& before, const Preamble& now);

}  // namespace hearth::chat
