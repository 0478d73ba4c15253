// Parses a reply as it is sampled. For one thread at a time.
#pragma once

#include <optional>

#include "chat/calls/call_parser.h"
#include "chat/calls/unmarked_calls.h"
#include "chat/format/format.h"
#include "chat/piece.h"

namespace hearth::chat {

// Where a reply starts. A raw one continues a text, so it is all content and nothing is trimmed from it.
enum class Opening { reasoning, content, raw };

// For a call that gets past the sampler's rules.
struct CallLimits {
  bool single = false;       // calls after the first are left out
  bool listed = false;       // a call of a tool that is not among the tools fails the reply
  bool json_answer = false;  // the request asks for JSON, so JSON that lacks the markers of a call is not one
};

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
  ReplyParser(const ReplySyntax& syntax, Opening opening, std::span<const Tool> tools, std::vector<std::string> stop,
              CallLimits limits = {});

  std::vector<Delta> feed(std::string_view bytes, Marker marker = Marker::none);
  // `complete`: the model ended the reply itself. Otherwise an open call stays cut off.
  std::vector<Delta> finish(bool complete);

  const Message& message() const { return message_; }
  bool reasoning() const { return reasoning_; }
  // From the first call on.
  bool in_call() const { return call_ != nullptr; }
  // Whether the reply so far ends with a well-formed call.
  bool after_call() const { return call_ && call_->state() == CallParser::State::closed; }
  // Whether a call's marker would begin one here, and not be a part of a value.
  bool may_begin_call() const { return call_ ? after_call() : !draft_open_ && !(unmarked_ && unmarked_->in_object()); }
  bool at_line_start() const {
    return unmarked_ ? unmarked_pieces_.back().text.ends_with('\n') : line_.empty() && !in_line_;
  }
  // Whether the answer is only white space so far. A call in the reasoning is a part of it.
  bool answer_is_blank() const;
  // Whether the reasoning ends with a call, which counts if the reply ends there too.
  bool has_drafted_call() const { return !draft_.empty(); }
  // The stop string that has appeared in the content. Nothing after it is read.
  const std::optional<std::string>& stopped_by() const { return stopped_by_; }
  // Why the reply must not be reported as a success, if it must not.
  const std::optional<std::string>& failure() const { return failure_; }
  const Repairs& repairs() const { return repairs_; }
  // Nothing inside a call, a character or a long run of white space.
  std::optional<Progress> progress() const;

 private:
  void route(const Piece& piece);
  void read_reasoning(const Piece& piece);
  void read_draft(const Piece& piece);
  void give_up_draft();
  void read_content(const Piece& piece);
  void read_lines(std::string_view text);
  bool begin_without_marker(std::string_view line);
  void read_unmarked(const Piece& piece);
  void settle_unmarked(bool whole);
  void end_line();
  void settle_stray_marker(bool text_follows);
  void begin_call(const std::string& opening);
  void read_call(const Piece& piece);
  void finish_call(bool complete);
  void take_from_call(std::vector<Delta> deltas);
  void give_out(std::vector<Delta> deltas);
  bool nothing_written() const { return fresh_ && blank_ == held_.size() && message_.content.empty(); }
  void write(std::string_view text);
  void release(size_t length);
  void drop_held(size_t length);
  size_t without_trailing_space(size_t length) const;
  void emit(Delta delta);

  const ReplySyntax* syntax_;
  std::span<const Tool> tools_;
  std::vector<std::string> stop_;
  CallLimits limits_;
  bool raw_;
  bool reasoning_;
  std::string bytes_;  // of an unfinished character
  std::string held_;   // white space, or the start of a stop string, that may turn out to be the end
  size_t blank_ = 0;   // the white space that it starts with
  bool fresh_;         // nothing has been released since the last marker

  std::string line_;       // a line of content that is held, since it may begin a call
  bool in_line_ = false;   // something has been written since the last line break
  std::string line_head_;  // its first characters but spaces, which tell a code fence
  bool fenced_ = false;
  // A second end of the reasoning and the white space after it, until it is clear whether the answer only names it.
  std::string stray_;

  std::unique_ptr<CallParser> call_;
  std::string call_opening_;
  std::string after_opening_;  // until the call has begun
  bool call_begun_ = false;
  bool just_closed_ = false;  // the last piece ended a call
  bool surplus_call_ = false;

  // Content that is held, since it may be calls that lack their markers.
  std::optional<UnmarkedCalls> unmarked_;
  std::vector<Piece> unmarked_pieces_;
  size_t unmarked_tries_ = 0;
  bool rereading_ = false;   // the next line has been held already, and is content
  bool tried_bare_ = false;  // in a family whose calls need no marker

  // Calls that end the reasoning, and the white space after that has been closed.
  std::vector<Piece> draft_;
  std::string after_draft_;
  std::unique_ptr<CallParser> draft_probe_;  // tells a call from a mention of the marker
  bool draft_open_ = false;

  std::optional<std::string> stopped_by_;
  std::optional<std::string> failure_;
  Repairs repairs_;
  std::vector<Delta> out_;
  Message message_{Role::assistant};
};

}  // namespace hearth::chat
