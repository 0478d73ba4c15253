#include "chat/format/qwen.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "chat/format/qwen_reply.h"
#include "chat/json_text.h"

namespace hearth::chat {
namespace {

constexpr std::string_view kEndOfTurn = "<|im_end|>\n";
// The model was trained on these exact words.
constexpr std::string_view kBeforeTools = "# Tools\n\nYou have access to the following functions:\n\n<tools>";
constexpr std::string_view kAfterTools = R"(
</tools>

If you choose to call a function ONLY reply in the following format with NO suffix:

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

// The index of the last user message that is not a wrapped tool result. Without one, no reply is in the past.
size_t last_query(const std::vector<Message>& messages) {
  for (size_t i = messages.size(); i-- > 0;) {
    const std::string_view text = strip_unicode(messages[i].content);
    const bool wrapped = text.starts_with("<tool_response>") && text.ends_with("</tool_response>");
    if (messages[i].role == Role::user && !wrapped) return i;
  }
  return 0;
}

// Reasoning and content. Where the reasoning has no field of its own, it may be in the content, in think tags.
std::pair<std::string_view, std::string_view> split_reply(const Message& message) {
  constexpr std::string_view kOpen = "<think>";
  constexpr std::string_view kClose = "</think>";
  std::string_view content = strip_unicode(message.content);
  if (message.reasoning) return {strip_unicode(*message.reasoning), content};
  if (content.find(kClose) == std::string_view::npos) return {"", content};
  std::string_view reasoning = content.substr(0, content.find(kClose));
  if (const size_t open = reasoning.rfind(kOpen); open != std::string_view::npos) {
    reasoning.remove_prefix(open + kOpen.size());
  }
  content.remove_prefix(content.rfind(kClose) + kClose.size());
  while (content.starts_with('\n')) content.remove_prefix(1);
  return {strip_unicode(reasoning), content};
}

class QwenFormat final : public Format {
 public:
  QwenFormat(QwenVersion version, bool thinks, bool merges_system)
      : version_(version), thinks_(thinks), merges_system_(merges_system) {}

  std::string_view name() const override { return version_ == QwenVersion::v3_5 ? "qwen3.5" : "qwen3.6"; }
  const ReplySyntax& reply_syntax() const override { return kQwenReplySyntax; }
  bool thinks_by_default() const override { return thinks_; }

  // From the model card: its set for coding with thinking, and its general one without.
  engine::Sampling recommended_sampling(bool thinking) const override {
    if (thinking) return {.temperature = 0.6F, .top_p = 0.95F, .top_k = 20};
    return {.temperature = 0.7F, .top_p = 0.8F, .top_k = 20, .presence_penalty = 1.5F};
  }

  Rendering render(const Conversation& conversation, ReasoningHistory history) const override {
    return write_turns(conversation, history, true);
  }

  Rendering outline(const Conversation& conversation, ReasoningHistory history) const override {
    return write_turns(conversation, history, false);
  }

  Markup finish_reply(const Message& rest, Stage stage) const override {
    Markup markup;
    if (stage == Stage::reasoning)
      markup.untrusted(rest.reasoning.value_or("")).trusted(reply_syntax().reasoning_closer);
    markup.untrusted(rest.content);
    if (!rest.content.empty()) stage = Stage::content;
    write_calls(rest.calls, stage == Stage::content ? "\n\n" : stage == Stage::after_call ? "\n" : "", markup);
    return markup.trusted(kEndOfTurn);
  }

 private:
  Rendering write_turns(const Conversation& conversation, ReasoningHistory history, bool replayable_too) const {
    const std::vector<Message>& messages = conversation.messages;
    Rendering rendering{.thinking = conversation.thinking.value_or(thinks_)};
    // The first turn holds the first `i` messages.
    size_t i = 0;
    std::string system;
    for (; i < std::min<size_t>(messages.size(), merges_system_ ? 2 : 1) && messages[i].role == Role::system; ++i) {
      system.append(i > 0 ? "\n" : "").append(strip_unicode(messages[i].content));
    }
    if (!conversation.tools.empty()) {
      rendering.turns.push_back(tools_turn(conversation.tools, system));
    } else if (i > 0) {
      Turn& turn = rendering.turns.emplace_back(Turn{Role::system});
      turn.markup.trusted("<|im_start|>system\n").untrusted(system).trusted(kEndOfTurn);
    }
    const size_t query = last_query(messages);
    // The last reply is the one that the journal may not have, so even an outline holds it.
    size_t replied = messages.size();
    while (replied > 0 && messages[replied - 1].role != Role::assistant) --replied;
    while (i < messages.size()) {
      Turn& turn = rendering.turns.emplace_back(Turn{messages[i].role, i});
      if (turn.role == Role::assistant) {
        const bool current = i >= query;
        turn.replayable = current || history == ReasoningHistory::keep;
        if (replayable_too || !turn.replayable || i + 1 == replied) write_reply(messages[i], current, turn);
        ++i;
      } else if (turn.role == Role::tool) {
        turn.markup.trusted("<|im_start|>user");
        for (; i < messages.size() && messages[i].role == Role::tool; ++i) {
          turn.markup.trusted("\n<tool_response>\n").untrusted(strip_unicode(messages[i].content));
          turn.markup.trusted("\n</tool_response>");
        }
        turn.markup.trusted(kEndOfTurn);
      } else {
        turn.markup.trusted(turn.role == Role::system ? "<|im_start|>system\n" : "<|im_start|>user\n");
        turn.markup.untrusted(strip_unicode(messages[i++].content)).trusted(kEndOfTurn);
      }
    }
    rendering.generation_prompt.trusted("<|im_start|>assistant\n<think>\n");
    if (!rendering.thinking) rendering.generation_prompt.trusted(reply_syntax().reasoning_closer);
    return rendering;
  }

  static Turn tools_turn(const std::vector<Tool>& tools, std::string_view system) {
    Turn turn{Role::system};
    turn.markup.trusted("<|im_start|>system\n").trusted(kBeforeTools);
    for (const Tool& tool : tools) {
      if (!tool.definition.empty()) turn.markup.untrusted("\n").untrusted(tool.definition);
    }
    turn.markup.trusted(kAfterTools);
    turn.tools_end = turn.markup.text().size();
    if (!system.empty()) turn.markup.untrusted("\n\n").untrusted(system);
    turn.markup.trusted(kEndOfTurn);
    return turn;
  }

  void write_reply(const Message& message, bool current, Turn& turn) const {
    const auto [reasoning, content] = split_reply(message);
    turn.markup.trusted("<|im_start|>assistant\n");
    if (current || (turn.replayable && !reasoning.empty())) {
      turn.markup.trusted("<think>\n").untrusted(reasoning).trusted(reply_syntax().reasoning_closer);
    }
    turn.markup.untrusted(content);
    write_calls(message.calls, strip_unicode(content).empty() ? "" : "\n\n", turn.markup);
    turn.markup.trusted(kEndOfTurn);
  }

  void write_calls(const std::vector<ToolCall>& calls, std::string_view separator, Markup& markup) const {
    for (const ToolCall& call : calls) {
      markup.trusted(separator).trusted("<tool_call>\n<function=").untrusted(call.name).trusted(">\n");
      const Json arguments = parse_json(call.arguments);
      if (arguments.is_object()) {
        for (const auto& [key, value] : arguments.items()) {
          markup.trusted("<parameter=").untrusted(key).trusted(">\n").untrusted(value_text(value));
          markup.trusted("\n</parameter>\n");
        }
      } else if (!arguments.is_null() && !trim(call.arguments).empty()) {
        // Cut off, or otherwise not an object: the model is shown what the client has.
        markup.untrusted(call.arguments).untrusted("\n");
      }
      markup.trusted("</function>\n</tool_call>");
      separator = "\n";
    }
  }

  std::string value_text(const Json& value) const {
    if (value.is_string()) return value.get<std::string>();
    if (version_ == QwenVersion::v3_5 && value.is_null()) return "None";
    if (version_ == QwenVersion::v3_5 && value.is_boolean()) return value.get<bool>() ? "True" : "False";
    return python_json(value);
  }

  QwenVersion version_;
  bool thinks_;
  bool merges_system_;
};

}  // namespace

std::unique_ptr<Format> make_qwen_format(QwenVersion version, bool thinks_by_default, bool merges_system) {
  return std::make_unique<QwenFormat>(version, thinks_by_default, merges_system);
}

}  // namespace hearth::chat
