// Nemotron 3 and 3.5.
#include "base/text.h"
#include "chat/format/chatml.h"

namespace hearth::chat {
namespace {

class NemotronFormat final : public FamilyFormat {
 public:
  // The later models have no line breaks around the end of their reasoning.
  explicit NemotronFormat(bool tight) : tight_(tight) {
    syntax_.reasoning_closer = tight ? "</think>" : "\n</think>\n";
  }

  std::string_view name() const override { return tight_ ? "nemotron-3-ultra" : "nemotron-3"; }
  const ReplySyntax& reply_syntax() const override { return syntax_; }
  bool thinks_by_default() const override { return true; }
  // The publisher's set for tool calls.
  engine::Sampling recommended_sampling(bool /*thinking*/) const override {
    return {.temperature = 0.6F, .top_p = 0.95F};
  }

  Markup finish_reply(const Message& rest, Stage stage) const override {
    return finish_xml_reply(rest, stage, syntax_.reasoning_closer, Constants::python);
  }

 private:
  size_t write_preamble(const Conversation& conversation, bool /*thinking*/, Turn& turn) const override {
    const Message* system = leading_system(conversation);
    const std::string_view text = system != nullptr ? std::string_view(system->content) : "";
    turn.markup.trusted("<|im_start|>system\n").untrusted(text);
    if (!conversation.tools.empty())
      write_xml_tools(conversation.tools, Constants::python, true, turn.markup.untrusted(text.empty() ? "" : "\n\n"));
    turn.markup.trusted(kEndOfTurn);
    return system != nullptr ? 1 : 0;
  }

  void write_text(const InHistory& at, Markup& out) const override {
    write_chatml_turn(at.message().role, at.message().content, out);
  }

  void write_results(const InHistory& at, size_t count, Markup& out) const override {
    write_chatml_results(at.messages.subspan(at.index, count), ResultBreak::after, false, out);
  }

  void write_reply(const InHistory& at, Markup& out) const override {
    const Message& message = at.message();
    const auto [reasoning, content] = split_reply(message, message.content);
    const bool reasoned = !strip_unicode(reasoning).empty();
    out.trusted("<|im_start|>assistant\n<think>");
    if (reasoned && at.replayable) out.untrusted("\n").untrusted(reasoning).untrusted(tight_ ? "" : "\n");
    // The template trims the whole, of which this is the end.
    const std::string rest = (reasoned && !tight_ ? "\n" : "") + std::string(content);
    const std::string_view words = strip_unicode(rest);
    std::string_view shown =
        std::string_view(rest).substr(0, words.empty() ? 0 : words.data() + words.size() - rest.data());
    if (!at.replayable && !message.calls.empty()) shown = tight_ ? std::string_view(rest) : words;
    out.trusted("</think>").untrusted(shown).untrusted(message.calls.empty() ? "" : "\n");
    for (const ToolCall& call : message.calls) {
      write_xml_call(call, Constants::python, out);
      out.untrusted("\n");
    }
    out.trusted(kEndOfTurn);
  }

  void write_generation_prompt(const Conversation& /*conversation*/, const InHistory& /*at*/,
                               Rendering& out) const override {
    out.generation_prompt.trusted("<|im_start|>assistant\n<think>").trusted(out.thinking ? "\n" : "</think>");
    out.in_reasoning = out.thinking;
  }

  const bool tight_;
  ReplySyntax syntax_ = kQwenReplySyntax;
};

}  // namespace

std::unique_ptr<Format> recognise_nemotron(const TemplateText& source) {
  if (!source.has(kXmlInstructions, "<parameters>", "truncate_history_thinking",
                  "<|im_start|>assistant\n<think></think>"))
    return nullptr;
  return std::make_unique<NemotronFormat>(!source.has("\n</think>\n"));
}

}  // namespace hearth::chat
