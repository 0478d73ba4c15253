#include "chat/format/qwen.h"

#include <utility>

#include "base/text.h"

namespace hearth::chat {
namespace {

constexpr std::string_view kHighEffort =
    "Reasoning effort is set to xhigh. Please think carefully through the task, validate key assumptions, consider "
    "plausible alternatives, and prioritize correctness, consistency, and clarity in the final answer.";
constexpr std::string_view kLowEffort =
    "Reasoning effort is set to low. Keep your thinking brief and focused, moving directly to the conclusion without "
    "unnecessary elaboration.";

class QwenFormat final : public FamilyFormat {
 public:
  QwenFormat(QwenVersion version, bool thinks, bool merges_system)
      : version_(version), thinks_(thinks), merges_system_(merges_system) {}

  std::string_view name() const override {
    return std::array{"qwen3.5", "qwen3.6", "qwen3.8"}[static_cast<size_t>(version_)];
  }
  const ReplySyntax& reply_syntax() const override { return kQwenReplySyntax; }
  bool thinks_by_default() const override { return thinks_; }

  // From the model cards: the set for coding with thinking, where there is one, and the general one without.
  engine::Sampling recommended_sampling(bool thinking) const override {
    if (thinking) return {.temperature = version_ == QwenVersion::v3_8 ? 1 : 0.6F, .top_p = 0.95F, .top_k = 20};
    return {.temperature = 0.7F, .top_p = 0.8F, .top_k = 20, .presence_penalty = 1.5F};
  }

  Markup finish_reply(const Message& rest, Stage stage) const override {
    return finish_xml_reply(rest, stage, reply_syntax().reasoning_closer, constants());
  }

 private:
  Constants constants() const { return version_ == QwenVersion::v3_5 ? Constants::python : Constants::json; }
  size_t first_current(std::span<const Message> messages) const override { return last_query(messages); }

  std::string effort_sentence(std::string_view effort, bool thinking) const {
    if (version_ != QwenVersion::v3_8 || !thinking || effort == "medium") return "";
    return std::string(effort == "low" || effort == "minimal" ? kLowEffort : kHighEffort);
  }

  size_t write_preamble(const Conversation& conversation, bool thinking, Turn& turn) const override {
    const std::vector<Message>& messages = conversation.messages;
    size_t held = 0;
    std::string system;
    for (; held < std::min<size_t>(messages.size(), merges_system_ ? 2 : 1) && messages[held].role == Role::system;
         ++held) {
      system.append(held > 0 ? "\n" : "").append(strip_unicode(messages[held].content));
    }
    std::string effort = effort_sentence(conversation.effort, thinking);
    if (!effort.empty() && (!system.empty() || !conversation.tools.empty())) effort += "\n\n";
    if (conversation.tools.empty()) {
      const bool shown = version_ == QwenVersion::v3_8 ? !effort.empty() || !system.empty() : held > 0;
      if (shown) write_chatml_turn(Role::system, effort + system, turn.markup);
      return held;
    }
    turn.markup.trusted("<|im_start|>system\n").untrusted(effort).trusted(kBeforeTools);
    for (const Tool& tool : conversation.tools) {
      if (!tool.definition.empty()) turn.markup.untrusted("\n").untrusted(tool.definition);
    }
    turn.markup.trusted("\n</tools>\n\n" + std::string(kXmlInstructions));
    turn.tools_end = turn.markup.text().size();
    if (!system.empty()) turn.markup.untrusted("\n\n").untrusted(system);
    turn.markup.trusted(kEndOfTurn);
    return held;
  }

  void write_text(const InHistory& at, Markup& out) const override {
    write_chatml_turn(at.message().role, strip_unicode(at.message().content), out);
  }

  void write_results(const InHistory& at, size_t count, Markup& out) const override {
    write_chatml_results(at.messages.subspan(at.index, count), ResultBreak::before, true, out);
  }

  // Qwen3.8 keeps even an empty block of earlier reasoning, and never looks for one in the content.
  void write_reply(const InHistory& at, Markup& out) const override {
    const Message& message = at.message();
    const bool newest = version_ == QwenVersion::v3_8;
    auto [reasoning, content] = split_reply(message, strip_unicode(message.content));
    if (newest && !message.reasoning) std::tie(reasoning, content) = std::pair("", strip_unicode(message.content));
    reasoning = strip_unicode(reasoning);
    out.trusted("<|im_start|>assistant\n");
    if (at.current || (at.replayable && (newest || !reasoning.empty()))) {
      out.trusted("<think>\n").untrusted(reasoning).trusted(reply_syntax().reasoning_closer);
    }
    out.untrusted(content);
    std::string_view separator = strip_unicode(content).empty() ? "" : "\n\n";
    for (const ToolCall& call : message.calls)
      write_xml_call(call, constants(), out.trusted(std::exchange(separator, "\n")));
    out.trusted(kEndOfTurn);
  }

  void write_generation_prompt(const Conversation& /*conversation*/, const InHistory& /*at*/,
                               Rendering& out) const override {
    out.generation_prompt.trusted("<|im_start|>assistant\n<think>\n");
    if (!out.thinking) out.generation_prompt.trusted(reply_syntax().reasoning_closer);
    out.in_reasoning = out.thinking;
  }

  QwenVersion version_;
  bool thinks_;
  bool merges_system_;
};

}  // namespace

std::unique_ptr<Format> make_qwen_format(QwenVersion version, bool thinks_by_default, bool merges_system) {
  return std::make_unique<QwenFormat>(version, thinks_by_default, merges_system);
}

std::unique_ptr<Format> recognise_qwen(const TemplateText& source) {
  if (!source.has("<|im_start|>", "<function=", "<think>") || source.has("truncate_history_thinking")) return nullptr;
  return make_qwen_format(source.has(kHighEffort, kLowEffort) ? QwenVersion::v3_8
                          : source.has("preserve_thinking")   ? QwenVersion::v3_6
                                                              : QwenVersion::v3_5,
                          !source.has("enable_thinking is defined and enable_thinking is true"),
                          source.has("merged_system"));
}

}  // namespace hearth::chat
