#include "chat/format/qwen.h"

#include <utility>

#include "base/text.h"
#include "chat/format/reply_families.h"

namespace hearth::chat {
namespace {

constexpr std::string_view kEndOfTurn = "<|im_end|>\n";
// The models were trained on these exact words.
constexpr std::string_view kBeforeTools = "# Tools\n\nYou have access to the following functions:\n\n<tools>";
constexpr std::string_view kXmlInstructions =
    R"(If you choose to call a function ONLY reply in the following format with NO suffix:

<tool_call>
<function=example_function_name>
<parameter=example_parameter_1>
value_1
</parameter>
<parameter=example_parameter_2>
This is the value for the second parameter
that can span
multiple lines
</parameter>
</function>
</tool_call>

<IMPORTANT>
Reminder:
- Function calls MUST follow the specified format: an inner <function=...></function> block must be nested within <tool_call></tool_call> XML tags
- Required parameters MUST be specified
- You may provide optional reasoning for your function call in natural language BEFORE the function call, but NOT after
- If there is no function call available, answer the question like normal with your current knowledge and do not tell the user about function calls
</IMPORTANT>)";
constexpr std::string_view kHighEffort =
    "Reasoning effort is set to xhigh. Please think carefully through the task, validate key assumptions, consider "
    "plausible alternatives, and prioritize correctness, consistency, and clarity in the final answer.";
constexpr std::string_view kLowEffort =
    "Reasoning effort is set to low. Keep your thinking brief and focused, moving directly to the conclusion without "
    "unnecessary elaboration.";

void write_chatml_turn(Role role, std::string_view text, Markup& out) {
  out.trusted(role == Role::system ? "<|im_start|>system\n" : "<|im_start|>user\n").untrusted(text).trusted(kEndOfTurn);
}

// The index of the last user message that is not a wrapped tool result. Without one, no reply is in the past.
size_t last_query(std::span<const Message> messages) {
  for (size_t i = messages.size(); i-- > 0;) {
    const std::string_view text = strip_unicode(messages[i].content);
    const bool wrapped = text.starts_with("<tool_response>") && text.ends_with("</tool_response>");
    if (messages[i].role == Role::user && !wrapped) return i;
  }
  return 0;
}

class QwenFormat final : public FamilyFormat {
 public:
  QwenFormat(QwenVersion version, bool thinks, bool merges_system)
      : version_(version), thinks_(thinks), merges_system_(merges_system) {
    syntax_.python_constants = version == QwenVersion::v3_5;
  }

  std::string_view name() const override {
    return std::array{"qwen3.5", "qwen3.6", "qwen3.8"}[static_cast<size_t>(version_)];
  }
  const ReplySyntax& reply_syntax() const override { return syntax_; }
  bool thinks_by_default() const override { return thinks_; }

  // From the model cards: the set for coding with thinking, where there is one, and the general one without.
  engine::Sampling recommended_sampling(bool thinking) const override {
    if (thinking) return {.temperature = version_ == QwenVersion::v3_8 ? 1 : 0.6F, .top_p = 0.95F, .top_k = 20};
    return {.temperature = 0.7F, .top_p = 0.8F, .top_k = 20, .presence_penalty = 1.5F};
  }

  Markup finish_reply(const Message& rest, Stage stage) const override {
    Markup out;
    if (stage == Stage::reasoning) out.untrusted(rest.reasoning.value_or("")).trusted(syntax_.reasoning_closer);
    out.untrusted(rest.content);
    if (!rest.content.empty()) stage = Stage::content;
    if (stage == Stage::content && !rest.calls.empty()) out.trusted("\n\n");
    write_calls(syntax_, rest.calls, stage == Stage::after_call, out);
    return out.trusted(kEndOfTurn);
  }

 private:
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
    out.trusted("<|im_start|>user");
    for (const Message& result : at.messages.subspan(at.index, count)) {
      out.trusted("\n<tool_response>\n").untrusted(strip_unicode(result.content)).trusted("\n</tool_response>");
    }
    out.trusted(kEndOfTurn);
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
    if (!message.calls.empty() && !strip_unicode(content).empty()) out.trusted("\n\n");
    write_calls(syntax_, message.calls, false, out);
    out.trusted(kEndOfTurn);
  }

  void write_generation_prompt(const Conversation& /*conversation*/, const InHistory& /*at*/,
                               Rendering& out) const override {
    out.generation_prompt.trusted("<|im_start|>assistant\n<think>\n");
    if (!out.thinking) out.generation_prompt.trusted(reply_syntax().reasoning_closer);
    out.in_reasoning = out.thinking;
  }

  ReplySyntax syntax_ = kQwenReplySyntax;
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
