// Finds the calls that a small model writes as JSON without their markers: bare, in a code fence, or with only the
// closing marker. For one thread at a time.
#pragma once

#include <span>

#include "chat/calls/call_syntax.h"
#include "chat/conversation.h"
#include "chat/schema/json_translator.h"

namespace hearth::chat {

// The text must be nothing but objects such as {"name": "read", "arguments": {"path": "a"}} that name one of the tools,
// and fences, brackets and tags around them. It gives up on any other text as early as it can, since that text is held
// back until then. The syntax and the tools must outlive it.
class UnmarkedCalls {
 public:
  UnmarkedCalls(const CallSyntax& syntax, std::span<const Tool> tools) : syntax_(&syntax), tools_(tools) {}

  // False once the text cannot be such calls.
  bool feed(std::string_view text);
  // The calls, if the text so far is whole calls. Otherwise none.
  std::vector<ToolCall> calls() const;
  // Whether the text so far ends with the closing marker, outside a fence.
  bool closed() const { return closed_ && backticks_ % (2 * kFenceLength) == 0; }
  bool in_object() const { return translator_.depth() > 0; }

 private:
  static constexpr size_t kFenceLength = 3;

  bool take_wrapping(char byte);
  bool take_object(char byte);
  bool may_name_a_tool();
  std::optional<ToolCall> call_in(const std::string& json) const;

  const CallSyntax* syntax_;
  std::span<const Tool> tools_;
  std::vector<ToolCall> calls_;
  bool lacks_arguments_ = false;  // one of them is only a name, which an ordinary answer may be too

  JsonTranslator translator_{Notation::json};
  std::string json_;  // of the object that is open
  bool promising_ = false;

  std::string tag_;
  size_t wrapping_ = 0;  // bytes since the last call
  size_t backticks_ = 0;
  bool in_language_ = false;  // the word after a fence
  bool closed_ = false;
};

}  // namespace hearth::chat
