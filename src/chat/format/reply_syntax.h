// How a family of models writes its replies: the markers, and the way to read and to constrain a tool call.
// A ReplySyntax is immutable. A CallParser is for one thread.
#pragma once

#include <memory>
#include <span>

#include "chat/conversation.h"
#include "chat/schema/grammar.h"

namespace hearth::chat {

// Turns the text after the marker that opens a call into a name and JSON arguments, as it arrives. The result does not
// depend on how the text is split.
class CallParser {
 public:
  enum class State {
    header,   // the tool's name is not known yet
    between,  // between arguments
    value,
    done,
    not_a_call,
  };

  virtual ~CallParser() = default;

  virtual void feed(std::string_view text, std::vector<Delta>& out) = 0;
  // Whether the closing marker would end the call here, and not be a part of a value.
  virtual bool may_close() const = 0;
  // The model has ended the call, whatever tags it left out.
  virtual void close(std::vector<Delta>& out) = 0;

  virtual State state() const = 0;
  // The text that has not been used: all of it for not_a_call, and what follows the call when done.
  virtual const std::string& unread() const = 0;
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
  // The tools must outlive the parser.
  std::unique_ptr<CallParser> (*make_call_parser)(std::span<const Tool> tools) = nullptr;
  // What follows the `call` marker in a call of this tool, up to where its name has surely ended.
  std::string (*call_header)(std::string_view name) = nullptr;
  CallGrammar call_grammar = nullptr;
};

}  // namespace hearth::chat
