// Reads calls whose arguments are JSON, or something that becomes JSON. For one thread at a time.
#pragma once

#include "chat/calls/call_parser.h"

namespace hearth::chat {

// Each call is given out whole, at its closing marker.
class WholeCallParser final : public CallParser {
 public:
  struct Syntax {
    std::string_view open;
    std::string_view close;  // empty where the end of the reply closes a call
    std::string_view start;  // of what follows the opening marker in a call, apart from white space
    // Of the text between the markers. Nothing if it is not a whole call.
    std::optional<ToolCall> (*read)(std::string_view body, Repairs& repairs);
  };

  explicit WholeCallParser(const Syntax& syntax) : syntax_(syntax) {}

  void feed(std::string_view text, std::vector<Delta>& out) override;
  void finish(bool complete, std::vector<Delta>& out) override;

 private:
  // These return whether there may be more to read.
  bool read_content(std::vector<Delta>& out);
  bool read_call(std::vector<Delta>& out);
  bool give_out(size_t end, std::vector<Delta>& out);

  const Syntax syntax_;
  std::string text_;  // that has not been given out
  bool in_call_ = false;
  size_t searched_ = 0;  // for the closing marker
  bool any_call_ = false;
};

}  // namespace hearth::chat
