// How a family of models writes its replies. reply_families.h has the table. Plain values, for any thread.
#pragma once

#include "chat/calls/call_syntax.h"

namespace hearth::chat {

struct ReasoningSyntax {
  // The markers around reasoning. Each may be one token or several.
  std::string_view think;
  std::string_view end_think;
  // What the model writes to end its reasoning, with the white space around the marker.
  std::string_view reasoning_closer;
  bool names_channel = false;  // the rest of the line after `think` is a name, and no part of the reasoning

  bool has_reasoning() const { return !end_think.empty(); }
};

// All empty for a family whose replies are plain text.
struct ReplySyntax : CallSyntax, ReasoningSyntax {};

}  // namespace hearth::chat
