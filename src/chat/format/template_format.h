// The format that a Jinja template describes. Immutable, and safe from any thread.
#pragma once

#include "chat/format/template_turns.h"

namespace hearth::chat {

class TemplateFormat final : public Format {
 public:
  // A failure names the line. The vocabulary must outlive the format.
  static Result<std::unique_ptr<TemplateFormat>> make(std::string_view source, const engine::Vocabulary& vocabulary);
  TemplateFormat(ChatTemplate chat, std::string_view source);

  // It holds a hash of the source, so that a reply is not replayed in the markup of another template.
  std::string_view name() const override { return name_; }
  const ReplySyntax& reply_syntax() const override { return chat_.syntax; }
  bool thinks_by_default() const override { return thinks_by_default_; }
  engine::Sampling recommended_sampling(bool thinking) const override { return sampling_[thinking ? 1 : 0]; }

  void add_implied(Conversation& conversation) const override;
  Rendering render(const Conversation& conversation, ReasoningHistory history) const override;
  Rendering render_after(Role last, Conversation rest) const override;
  Markup finish_reply(const Message& rest, Stage stage) const override;

  const ChatTemplate& chat_template() const { return chat_; }

 private:
  void learn_reasoning();
  void learn_call_separator();
  bool has_open_reasoning(std::string_view generation_prompt) const;
  bool has_closed_reasoning(std::string_view generation_prompt) const;

  const ChatTemplate chat_;
  const TurnCutter cutter_;
  const std::string name_;
  const std::array<engine::Sampling, 2> sampling_;
  bool has_switch_ = false;       // a request can turn reasoning on and off
  bool opens_by_itself_ = false;  // the model, and not the generation prompt, opens the reasoning
  bool thinks_by_default_ = false;
  std::string before_answer_;  // after reasoning
  std::string before_calls_;   // after text
};

}  // namespace hearth::chat
