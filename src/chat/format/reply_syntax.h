// How a family of models writes its replies: the markers, and the way to read and to constrain a tool call. Immutable.
#pragma once

#include <memory>
#include <span>

#include "chat/calls/call_parser.h"
#include "chat/calls/tool_rules.h"
#include "chat/schema/matcher.h"

namespace hearth::chat {

// What shapes a reply.
enum class Marker { none, think, end_think, call, end_call };

struct Piece {
  std::string text;
  Marker marker = Marker::none;
};

// For a family in which some of what the model writes is neither a marker nor text of the reply. For one thread.
class ReplyLexer {
 public:
  virtual ~ReplyLexer() = default;

  // `piece` is one token, marked as the syntax's own markers say.
  virtual std::vector<Piece> take(Piece piece, bool is_control) = 0;
  // Whether it is in the middle of what it leaves out.
  virtual bool skipping() const = 0;
};

// What a reply may be.
struct ReplyShape {
  bool thinking = false;
  const Union* json = nullptr;  // of its text, where that is not free
  ToolRules* tools = nullptr;   // null: no calls
  bool must_call = false;
};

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
  std::unique_ptr<ReplyLexer> (*make_lexer)() = nullptr;  // may be null
  // In place of make_call_matcher, where no one marker begins a call: a matcher for the whole reply.
  std::unique_ptr<Matcher> (*make_reply_matcher)(const ReplyShape& shape) = nullptr;
  std::span<const std::string_view> other_markers;  // that a matcher may demand
};

}  // namespace hearth::chat
