// Qwen3 and Qwen3-Next, whose calls are JSON.
#include <nlohmann/json.hpp>
#include <utility>

#include "base/text.h"
#include "chat/format/chatml.h"

namespace hearth::chat {
namespace {

constexpr std::string_view kBeforeJsonTools =
    "# Tools\n\nYou may call one or more functions to assist with the user query.\n\nYou are provided with function "
    "signatures within <tools></tools> XML tags:\n<tools>";
constexpr std::string_view kAfterJsonTools =
    "\n</tools>\n\nFor each function call, return a json object with function name and arguments within "
    "<tool_call></tool_call> XML tags:\n<tool_call>\n{\"name\": <function-name>, \"arguments\": "
    "<args-json-object>}\n</tool_call>";

std::string_view without_breaks(std::string_view text, bool at_end_too) {
  text.remove_prefix(std::min(text.find_first_not_of('\n'), text.size()));
  return at_end_too ? text.substr(0, text.find_last_not_of('\n') + 1) : text;
}

// The first Qwen3 models reason on request. Each later one is an Instruct or a Thinking model.
enum class Qwen3Mode { either, instruct, thinking };

class Qwen3Format final : public FamilyFormat {
 public:
  Qwen3Format(Qwen3Mode mode, bool shows_reasoning) : mode_(mode), shows_reasoning_(shows_reasoning) {}

  std::string_view name() const override {
    return std::array{"qwen3", "qwen3-instruct", "qwen3-thinking"}[static_cast<size_t>(mode_)];
  }
  const ReplySyntax& reply_syntax() const override { return kHermesReplySyntax; }
  bool thinks_by_default() const override { return mode_ != Qwen3Mode::instruct; }
  engine::Sampling recommended_sampling(bool thinking) const override {
    return {.temperature = thinking ? 0.6F : 0.7F, .top_p = thinking ? 0.95F : 0.8F, .top_k = 20};
  }

  Markup finish_reply(const Message& rest, Stage stage) const override {
    Markup out;
    if (stage == Stage::reasoning) out.untrusted(rest.reasoning.value_or("")).trusted(reply_syntax().reasoning_closer);
    write_calls(rest.calls, !rest.content.empty() || stage == Stage::content || stage == Stage::after_call,
                out.untrusted(rest.content));
    return out;
  }

 private:
  bool thinks(const Conversation& conversation) const override {
    return mode_ == Qwen3Mode::either ? FamilyFormat::thinks(conversation)
                                      : mode_ == Qwen3Mode::thinking && conversation.reply_start.empty();
  }
  size_t first_current(std::span<const Message> messages) const override {
    return shows_reasoning_ ? last_query(messages) : 0;
  }

  size_t write_preamble(const Conversation& conversation, bool /*thinking*/, Turn& turn) const override {
    const Message* system = leading_system(conversation);
    if (conversation.tools.empty()) return 0;
    turn.markup.trusted("<|im_start|>system\n")
        .untrusted(system != nullptr ? system->content + "\n\n" : "")
        .trusted(kBeforeJsonTools);
    for (const Tool& tool : conversation.tools) {
      if (!tool.definition.empty()) turn.markup.untrusted("\n").untrusted(tool.definition);
    }
    turn.markup.trusted(kAfterJsonTools).trusted(kEndOfTurn);
    return system != nullptr ? 1 : 0;
  }

  void write_text(const InHistory& at, Markup& out) const override {
    write_chatml_turn(at.message().role, at.message().content, out);
  }

  void write_results(const InHistory& at, size_t count, Markup& out) const override {
    write_chatml_results(at.messages.subspan(at.index, count), ResultBreak::before, false, out);
  }

  void write_reply(const InHistory& at, Markup& out) const override {
    const Message& message = at.message();
    const auto [reasoning, content] =
        shows_reasoning_ ? split_reply(message, message.content) : ReplyParts{"", message.content};
    const bool inline_blank = !message.reasoning && without_breaks(reasoning, true).empty();
    out.trusted("<|im_start|>assistant\n");
    if (shows_reasoning_ && at.replayable &&
        ((!reasoning.empty() && !inline_blank) || at.index + 1 == at.messages.size())) {
      out.trusted("<think>\n").untrusted(without_breaks(reasoning, true)).trusted(reply_syntax().reasoning_closer);
      out.untrusted(without_breaks(content, false));
    } else {
      out.untrusted(content);
    }
    write_calls(message.calls, !content.empty(), out);
  }

  // And the end of the turn.
  static void write_calls(std::span<const ToolCall> calls, bool needs_break, Markup& out) {
    for (const ToolCall& call : calls) {
      const Json arguments = parse_json(trim(call.arguments).empty() ? "{}" : call.arguments);
      out.untrusted(std::exchange(needs_break, true) ? "\n" : "")
          .trusted("<tool_call>\n{\"name\": \"")
          .untrusted(call.name);
      out.untrusted("\", \"arguments\": ")
          .untrusted(arguments.is_discarded() ? call.arguments : python_json(arguments))
          .trusted("}\n</tool_call>");
    }
    out.trusted(kEndOfTurn);
  }

  void write_generation_prompt(const Conversation& /*conversation*/, const InHistory& /*at*/,
                               Rendering& out) const override {
    out.in_reasoning = out.thinking && mode_ == Qwen3Mode::thinking;
    out.generation_prompt.trusted("<|im_start|>assistant\n");
    if (out.in_reasoning) out.generation_prompt.trusted("<think>\n");
    if (!out.thinking && mode_ != Qwen3Mode::instruct) out.generation_prompt.trusted("<think>\n\n</think>\n\n");
  }

  const Qwen3Mode mode_;
  const bool shows_reasoning_;
};

}  // namespace

std::unique_ptr<Format> recognise_qwen3(const TemplateText& source) {
  // Qwen2.5 has the same words for its tools, and a system text of its own.
  if (!source.has(kBeforeJsonTools, kAfterJsonTools, "<|im_start|>") || source.has("helpful assistant")) return nullptr;
  const Qwen3Mode mode = source.has("enable_thinking")                      ? Qwen3Mode::either
                         : source.has("'<|im_start|>assistant\n<think>\n'") ? Qwen3Mode::thinking
                                                                            : Qwen3Mode::instruct;
  return std::make_unique<Qwen3Format>(mode, source.has("last_query_index"));
}

}  // namespace hearth::chat
