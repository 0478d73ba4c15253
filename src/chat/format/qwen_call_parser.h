// Reads Qwen's tool calls. For one thread at a time.
#pragma once

#include <memory>
#include <span>

#include "chat/format/reply_syntax.h"
#include "chat/schema/types.h"

namespace hearth::chat {

// Turns the text after one <tool_call> into a name and JSON arguments, as it arrives:
//
//   <function=NAME>
//   <parameter=KEY>
//   VALUE
//   </parameter>
//   </function>
//
// The tools must outlive the parser.
class QwenCallParser final : public CallParser {
 public:
  explicit QwenCallParser(std::span<const Tool> tools) : tools_(tools) {}

  void feed(std::string_view text, std::vector<Delta>& out) override;
  bool may_close() const override;
  void close(std::vector<Delta>& out) override;
  State state() const override { return state_; }
  const std::string& unread() const override { return unread_; }

 private:
  enum class Awaited { anything, word, end_of_tag };

  // These four return whether there may be more to read.
  bool await(Awaited what);
  bool read_header(std::vector<Delta>& out);
  bool read_between(std::vector<Delta>& out);
  bool read_value(std::vector<Delta>& out);
  void take_value(size_t length, std::vector<Delta>& out);
  void end_value(std::vector<Delta>& out);

  std::span<const Tool> tools_;
  std::shared_ptr<const Json> schema_;  // of the tool, if it is a known one
  Awaited awaited_ = Awaited::anything;
  State state_ = State::header;
  std::string unread_;
  size_t parameters_ = 0;
  Types types_;
  bool value_started_ = false;
  bool block_value_ = false;  // it began on a line of its own
  std::string value_;         // held until its end, unless it can only be a string
};

}  // namespace hearth::chat
