// The opening of a prompt, and which changes to it a note can state. Plain values.
#pragma once

#include "chat/conversation.h"
#include "chat/prompt/stabilization.h"

namespace hearth::chat {

// How well an earlier preamble could stand for a request's own.
enum class Fit { none, small_change, ids_only, same };

// The tools and the leading system messages.
struct Preamble {
  static Preamble of(const Conversation& conversation);
  static Preamble decode(std::string_view text);
  std::string encode() const;

  std::vector<std::string> system;
  std::vector<std::string> tools;
};

// The name in a tool's definition.
std::string tool_name(std::string_view definition);

// How one preamble differs from another, in words for the model.
struct Note {
  std::string text;  // each line after a line break; empty if only the order of the tools differs
  Stabilization stated;
  Fit fit = Fit::same;
};

// Nothing when a note cannot stand for the change: it is too large, has moved lines, or names another person.
std::optional<Note> describe_change(const Preamble& before, const Preamble& now);

}  // namespace hearth::chat
