// How a family of models writes its replies: the markers, and the way to read and to constrain a tool call. Immutable.
#pragma once

#include <memory>
#include <span>

#include "chat/calls/call_parser.h"
#include "chat/calls/tool_rules.h"
#include "chat/schema/matcher.h"

namespace hearth::chat {

// All empty for a family whose replies are plain text.
struct ReplySyntax {
  // The texts of the control tokens around reasoning and around a call.
  std::string_view think;
  std::string_view end_think;
  std::string_view call;
  std::string_view end_call;
  // What the model writes to end its reasoning, with the white space around the marker.
  std::string_view reasoning_closer;
  // What these two are given must outlive their results. The matcher begins after the `call` marker.
  std::unique_ptr<CallParser> (*make_call_parser)(std::span<const Tool> tools) = nullptr;
  std::unique_ptr<Matcher> (*make_call_matcher)(ToolRules& tools) = nullptr;
  // Whether a line of content that starts with "<" begins a call without its marker. May be null.
  bool (*begins_call)(std::string_view line, std::span<const Tool> tools) = nullptr;
};

}  // namespace hearth::chat
