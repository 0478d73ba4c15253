#pragma once

#include <memory>
#include <span>

#include "chat/conversation.h"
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
// The result does not depend on how the text is split. The tools must outlive the parser.
class CallParser {
 public:
  enum class State { header, between, value, done, not_a_call };

  explicit CallParser(std::span<const Tool> tools) : tools_(tools) {}

  void feed(std::string_view text, std::vector<Delta>& out);
  // Whether a </tool_call> here would end the call, and not be a part of a value.
  bool may_close() const;
  // The model has ended the call, whatever tags it left out.
  void close(std::vector<Delta>& out);

  State state() const { return state_; }
  // The text that has not been used: all of it for not_a_call, and what follows </function> when done.
  const std::string& unread() const { return unread_; }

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
