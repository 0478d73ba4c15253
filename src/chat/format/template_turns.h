// Cuts what a template printed into the turns that the journal keeps. Safe from any thread.
//
// The clients' texts are found by their anchors, and a reply is what lies between two of them. Where a turn begins and
// ends around those texts is learnt once, from small conversations. The turns always add up to the whole prompt, so a
// cut that cannot be found costs only the replay of a reply.
#pragma once

#include "chat/format/chat_template.h"
#include "chat/format/format.h"

namespace hearth::chat {

class TurnCutter {
 public:
  // The template must outlive it.
  explicit TurnCutter(const ChatTemplate& chat);

  // Sets the turns and the generation prompt. Replies from the message `first_replayable` on may be replayed.
  Rendering cut(const Printed& printed, std::span<const Message> messages, size_t first_replayable) const;
  // What closes a reply's turn.
  const std::string& reply_ending(bool has_calls) const { return replies_[has_calls ? 1 : 0].ending; }

 private:
  struct ReplySeam {
    std::string ending;
    // By the role of the next message, how the text from the reply's end to that message begins.
    std::array<std::string, 4> sequels;
  };
  class Pass;

  void learn_closer(Role role, std::vector<Message> before);
  ReplySeam learn_seam(const Message& reply) const;
  std::optional<std::string> after_own_text(std::string_view text, std::string_view own) const;
  std::string_view whole_markers(std::string_view text, size_t length) const;
  size_t end_of_first_marker(std::string_view text) const;

  const ChatTemplate& chat_;
  std::array<std::string, 4> closers_;  // by role, what follows a text within its turn
  std::string user_opener_;
  std::array<ReplySeam, 2> replies_;  // without calls, and with them
  std::vector<std::string> generation_prompts_;
};

}  // namespace hearth::chat
