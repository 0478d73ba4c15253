// Qwen3-Coder and Qwen3-Coder-Next, which do not reason.
#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "chat/format/chatml.h"

namespace hearth::chat {
namespace {

constexpr std::string_view kCoderIdentity =
    "You are Qwen, a helpful AI assistant that can interact with a computer to solve tasks.";

class QwenCoderFormat final : public FamilyFormat {
 public:
  explicit QwenCoderFormat(bool next) : next_(next) {}

  std::string_view name() const override { return next_ ? "qwen3-coder-next" : "qwen3-coder"; }
  const ReplySyntax& reply_syntax() const override { return kQwenReplySyntax; }
  bool thinks_by_default() const override { return false; }
  engine::Sampling recommended_sampling(bool /*thinking*/) const override {
    if (next_) return {.top_p = 0.95F, .top_k = 40};
    return {.temperature = 0.7F, .top_p = 0.8F, .top_k = 20, .repetition_penalty = 1.05F};
  }

  Markup finish_reply(const Message& rest, Stage stage) const override {
    return finish_xml_reply(rest, stage, reply_syntax().reasoning_closer, constants());
  }

 private:
  Constants constants() const { return next_ ? Constants::json : Constants::python; }
  bool thinks(const Conversation& /*conversation*/) const override { return false; }
  size_t first_current(std::span<const Message> /*messages*/) const override { return 0; }

  size_t write_preamble(const Conversation& conversation, bool /*thinking*/, Turn& turn) const override {
    const Message* system = leading_system(conversation);
    if (conversation.tools.empty()) return 0;
    turn.markup.trusted("<|im_start|>system\n")
        .untrusted(system != nullptr ? system->content : kCoderIdentity)
        .untrusted("\n\n");
    write_xml_tools(conversation.tools, constants(), false, turn.markup);
    turn.markup.trusted(kEndOfTurn);
    return system != nullptr ? 1 : 0;
  }

  void write_text(const InHistory& at, Markup& out) const override {
    write_chatml_turn(at.message().role, at.message().content, out);
  }

  void write_results(const InHistory& at, size_t count, Markup& out) const override {
    write_chatml_results(at.messages.subspan(at.index, count), next_ ? ResultBreak::before : ResultBreak::after, false,
                         out);
  }

  void write_reply(const InHistory& at, Markup& out) const override {
    const Message& message = at.message();
    const std::string_view content = message.calls.empty() ? message.content : strip_unicode(message.content);
    out.trusted("<|im_start|>assistant\n").untrusted(content);
    std::string_view separator = content.empty() ? "" : "\n\n";
    for (const ToolCall& call : message.calls)
      write_xml_call(call, constants(), out.trusted(std::exchange(separator, "\n")));
    out.trusted(kEndOfTurn);
  }

  void write_generation_prompt(const Conversation& /*conversation*/, const InHistory& /*at*/,
                               Rendering& out) const override {
    out.generation_prompt.trusted("<|im_start|>assistant\n");
  }

  const bool next_;
};

}  // namespace

std::unique_ptr<Format> recognise_qwen_coder(const TemplateText& source) {
  if (!source.has(kCoderIdentity, kXmlInstructions, "<parameters>") || source.has("<think>")) return nullptr;
  if (!source.has(kBeforeTools))
    log::warn("the model has Qwen3-Coder's first template; Hearth lists the tools as the current one does");
  return std::make_unique<QwenCoderFormat>(source.has("'\n<tool_response>\n'"));
}

}  // namespace hearth::chat
