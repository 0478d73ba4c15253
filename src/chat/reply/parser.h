// Parses a reply as it is sampled. For one thread at a time.
#pragma once

#include <optional>

#include "chat/format/format.h"

namespace hearth::chat {

// The control tokens that shape a reply. The same characters in ordinary tokens are text.
enum class Marker { none, think, end_think, call, end_call };

// Where a reply starts. A raw one continues a text, so it is all content and nothing is trimmed from it.
enum class Opening { reasoning, content, raw };

// Splits what the model writes into reasoning, content and tool calls, as it arrives. The deltas are valid UTF-8,
// and their sum does not depend on how the text between markers is split.
class ReplyParser {
 public:
  // A point from which the reply could be written on from its message alone.
  struct Progress {
    Stage stage = Stage::content;
    size_t reasoning = 0;  // the sizes of the message so far
    size_t content = 0;
    size_t calls = 0;
    std::string held;  // written, but not yet in the message
  };

  // The syntax and the tools must outlive the parser. Without tools, there are no calls.
  ReplyParser(const ReplySyntax& syntax, Opening opening, std::span<const Tool> tools, std::vector<std::string> stop);

  std::vector<Delta> feed(std::string_view bytes, Marker marker = Marker::none);
  // `complete`: the model ended the reply itself. Otherwise an open call stays cut off.
  std::vector<Delta> finish(bool complete);

  const Message& message() const { return message_; }
  bool reasoning() const { return reasoning_; }
  bool in_call() const { return call_ != nullptr; }
  // Whether a call's marker would begin one here, and not be a part of a value.
  bool may_begin_call() const { return !call_ || call_->state() == CallParser::State::done; }
  // The stop string that has appeared in the content. Nothing after it is read.
  const std::optional<std::string>& stopped_by() const { return stopped_by_; }
  // Nothing inside a call, a character or a long run of white space.
  std::optional<Progress> progress() const;

 private:
  struct Piece {
    std::string text;
    Marker marker;
  };

  void route(const Piece& piece);
  void read_reasoning(const Piece& piece);
  void read_content(const Piece& piece);
  void read_call(const Piece& piece);
  void end_call();
  void give_up_tentative();
  void write(std::string_view text);
  void release(size_t length);
  void drop_held(size_t length);
  size_t without_trailing_space(size_t length) const;
  std::vector<Delta> take();

  const ReplySyntax* syntax_;
  std::span<const Tool> tools_;
  std::vector<std::string> stop_;
  bool raw_;
  bool reasoning_;
  std::string bytes_;  // of an unfinished character
  std::string held_;   // white space, or the start of a stop string, that may turn out to be the end
  size_t blank_ = 0;   // the white space that it starts with
  bool fresh_;         // nothing has been released since the last marker
  std::unique_ptr<CallParser> call_;
  std::string call_marker_;
  // Calls inside the reasoning. They are real only if the reply ends with them.
  std::vector<Piece> tentative_;
  bool tentative_open_ = false;
  std::optional<std::string> stopped_by_;
  std::vector<Delta> out_;
  Message message_{Role::assistant};
};

}  // namespace hearth::chat
