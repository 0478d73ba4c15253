// What the families with a renderer of their own share. Each is one file that writes each kind of turn. Safe from any
// thread.
#pragma once

#include "chat/format/format.h"

namespace hearth::chat {

// The source of a chat template, with its escaped line breaks and quotes written out.
class TemplateText {
 public:
  explicit TemplateText(std::string_view source);

  template <class... Parts>
  bool has(const Parts&... parts) const {
    return ((text_.find(parts) != std::string::npos) && ...);
  }

 private:
  std::string text_;
};

// Each gives null for a template that is not its family's. They look for the words that the model is shown, since
// those who quantise a model often edit the rest.
std::unique_ptr<Format> recognise_qwen(const TemplateText& source);
std::unique_ptr<Format> recognise_gemma4(const TemplateText& source);
std::unique_ptr<Format> recognise_gpt_oss(const TemplateText& source);

// A message, and where it stands.
struct InHistory {
  const Message& message() const { return messages[index]; }
  const Message* before() const { return index > 0 ? &messages[index - 1] : nullptr; }
  bool follows(Role role) const { return index > 0 && messages[index - 1].role == role; }
  // For a tool's result: the name in the call that it answers.
  std::string_view tool_name() const;

  std::span<const Message> messages;
  size_t index = 0;
  // For a reply.
  bool current = false;     // the template keeps its reasoning
  bool replayable = false;  // that, or all reasoning is kept
};

class FamilyFormat : public Format {
 public:
  Rendering render(const Conversation& conversation, ReasoningHistory history) const final {
    return write_turns(conversation, history, true);
  }
  Rendering outline(const Conversation& conversation, ReasoningHistory history) const final {
    return write_turns(conversation, history, false);
  }

 protected:
  virtual bool thinks(const Conversation& conversation) const {
    return conversation.thinking.value_or(thinks_by_default());
  }
  // The index from which the template keeps the replies' reasoning. By default, that of the last user message.
  virtual size_t first_current(std::span<const Message> messages) const;

  // Writes the turn before the conversation, if there is one, and returns the number of messages that it holds.
  virtual size_t write_preamble(const Conversation& conversation, bool thinking, Turn& turn) const = 0;
  // A user's message, or a later system message.
  virtual void write_text(const InHistory& at, Markup& out) const = 0;
  // The `count` results from `at` on.
  virtual void write_results(const InHistory& at, size_t count, Markup& out) const = 0;
  virtual void write_reply(const InHistory& at, Markup& out) const = 0;
  // Sets the generation prompt, and `in_reasoning`. `at` is just past the last message.
  virtual void write_generation_prompt(const Conversation& conversation, const InHistory& at, Rendering& out) const = 0;

 private:
  Rendering write_turns(const Conversation& conversation, ReasoningHistory history, bool replayable_too) const;
};

// The first message, if it is a system message.
const Message* leading_system(const Conversation& conversation);

}  // namespace hearth::chat
