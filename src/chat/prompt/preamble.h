// The opening of a prompt, and which changes to it a note can state. Plain values.
#pragma once

#include "chat/conversation.h"

namespace hearth::chat {

enum class Stabilize {
  off,
  ids,  // lines that changed only in a UUID, a long hex string, a labelled id, a date or a time
  all,  // any small change to the system text or the tools
};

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

// What tells the model that its preamble has changed.
struct Note {
  std::string text;
  size_t lines = 0;
  Fit fit = Fit::same;
};

// Nothing when the mode does not cover the change.
std::optional<Note> describe_change(const Preamble& kept, const Preamble& now, Stabilize mode);

}  // namespace hearth::chat
