#include "chat/format/reply_families.h"

#include <algorithm>

namespace hearth::chat {
namespace {

constexpr CallSyntax kQwenXmlCalls = {.name = "qwen-xml",
                                      .style = CallStyle::xml,
                                      .call = "<tool_call>",
                                      .end_call = "</tool_call>",
                                      .before_name = "<tool_call>\n<function=",
                                      .after_name = ">\n",
                                      .after_arguments = "</function>\n</tool_call>",
                                      .separator = "\n",
                                      .before_key = "<parameter=",
                                      .before_value = ">\n",
                                      .after_value = "\n</parameter>\n"};

constexpr CallSyntax kHermesCalls = {.name = "hermes",
                                     .style = CallStyle::json,
                                     .call = "<tool_call>",
                                     .end_call = "</tool_call>",
                                     .before_name = "<tool_call>\n{\"name\": \"",
                                     .after_name = R"(", "arguments": )",
                                     .after_arguments = "}\n</tool_call>",
                                     .separator = "\n"};

constexpr CallSyntax kGemma4Calls = {.name = "gemma-4",
                                     .style = CallStyle::gemma,
                                     .call = "<|tool_call>",
                                     .end_call = "<tool_call|>",
                                     .before_name = "<|tool_call>call:",
                                     .after_arguments = "<tool_call|>"};

// A header has several forms, and the lexer gives each of them as this one.
constexpr CallSyntax kHarmonyCalls = {.name = "harmony",
                                      .style = CallStyle::channels,
                                      .call = "to=functions.",
                                      .before_name = " to=functions.",
                                      .after_name = "<|channel|>commentary json<|message|>",
                                      .separator = "<|call|><|start|>assistant"};

constexpr CallSyntax kLfm2Calls = {.name = "lfm2",
                                   .style = CallStyle::python,
                                   .call = "<|tool_call_start|>",
                                   .end_call = "<|tool_call_end|>",
                                   .open = "<|tool_call_start|>[",
                                   .separator = ", ",
                                   .close = "]<|tool_call_end|>",
                                   .python_constants = true,
                                   .quote = '\''};

// The forms of DeepSeek's markup language differ only in the names of their tags.
constexpr CallSyntax dsml_calls(std::string_view name, std::string_view open, std::string_view close) {
  return {.name = name,
          .style = CallStyle::tags,
          .call = open.substr(0, open.size() - 1),
          .end_call = close.substr(1),
          .open = open,
          .before_name = "<｜DSML｜invoke name=\"",
          .after_name = "\">\n",
          .after_arguments = "</｜DSML｜invoke>",
          .separator = "\n",
          .close = close,
          .before_key = "<｜DSML｜parameter name=\"",
          .before_value = R"(" string="true">)",
          .before_json_value = R"(" string="false">)",
          .after_value = "</｜DSML｜parameter>\n"};
}

constexpr CallSyntax with_python_constants(CallSyntax syntax) {
  syntax.python_constants = true;
  return syntax;
}

// A row is for a template whose sample and source hold these texts.
struct CallRow {
  std::string_view in_sample;
  std::string_view in_source;
  CallSyntax syntax;
};

// The first row that fits is taken.
constexpr CallRow kCallRows[] = {
    {"<function=probe_tool>\n<parameter=probe_key>", "if args_value is string", kQwenXmlCalls},
    {"<function=probe_tool>\n<parameter=probe_key>", "", with_python_constants(kQwenXmlCalls)},
    {"<tool_call>\n{\"name\": \"probe_tool\"", "", kHermesCalls},
    {"<|tool_call>call:probe_tool", "", kGemma4Calls},
    {"to=functions.probe_tool", "<|channel|>", kHarmonyCalls},
    {"<tool_call>probe_tool\n<arg_key>",
     "",
     {.name = "glm-4.5",
      .style = CallStyle::tags,
      .call = "<tool_call>",
      .end_call = "</tool_call>",
      .before_name = "<tool_call>",
      .after_name = "\n",
      .after_arguments = "</tool_call>",
      .separator = "\n",
      .before_key = "<arg_key>",
      .before_value = "</arg_key>\n<arg_value>",
      .after_value = "</arg_value>\n"}},
    {"<tool_call>probe_tool<arg_key>",
     "",
     {.name = "glm-4.7",
      .style = CallStyle::tags,
      .call = "<tool_call>",
      .end_call = "</tool_call>",
      .before_name = "<tool_call>",
      .after_arguments = "</tool_call>",
      .before_key = "<arg_key>",
      .before_value = "</arg_key><arg_value>",
      .after_value = "</arg_value>"}},
    {"<invoke name=\"probe_tool\">",
     "<minimax:tool_call>",
     {.name = "minimax-m2",
      .style = CallStyle::tags,
      .call = "<minimax:tool_call>",
      .end_call = "</minimax:tool_call>",
      .open = "<minimax:tool_call>\n",
      .before_name = "<invoke name=\"",
      .after_name = "\">\n",
      .after_arguments = "</invoke>",
      .separator = "\n",
      .close = "\n</minimax:tool_call>",
      .before_key = "<parameter name=\"",
      .before_value = "\">",
      .after_value = "</parameter>\n"}},
    {"function<｜tool▁sep｜>probe_tool",
     "",
     {.name = "deepseek-v3",
      .style = CallStyle::json,
      .call = "<｜tool▁calls▁begin｜>",
      .end_call = "<｜tool▁calls▁end｜>",
      .open = "<｜tool▁calls▁begin｜>",
      .before_name = "<｜tool▁call▁begin｜>function<｜tool▁sep｜>",
      .after_name = "\n```json\n",
      .after_arguments = "\n```<｜tool▁call▁end｜>",
      .separator = "\n",
      .close = "<｜tool▁calls▁end｜>"}},
    {"probe_tool<｜tool▁sep｜>",
     "",
     {.name = "deepseek-v3.1",
      .style = CallStyle::json,
      .call = "<｜tool▁calls▁begin｜>",
      .end_call = "<｜tool▁calls▁end｜>",
      .open = "<｜tool▁calls▁begin｜>",
      .before_name = "<｜tool▁call▁begin｜>",
      .after_name = "<｜tool▁sep｜>",
      .after_arguments = "<｜tool▁call▁end｜>",
      .close = "<｜tool▁calls▁end｜>"}},
    {"<｜DSML｜function_calls>", "",
     dsml_calls("deepseek-v3.2", "<｜DSML｜function_calls>\n", "\n</｜DSML｜function_calls>")},
    {"<｜DSML｜tool_calls>", "", dsml_calls("deepseek-v4", "<｜DSML｜tool_calls>\n", "\n</｜DSML｜tool_calls>")},
    {"<｜DSML｜ calls>",
     "",
     {.name = "deepseek-v4.1",
      .style = CallStyle::tags,
      .call = "<｜DSML｜ calls>",
      .end_call = "</｜DSML｜ calls>",
      .open = "<｜DSML｜ calls>\n",
      .before_name = "<｜DSML｜ invoke name=\"",
      .after_name = "\">\n",
      .after_arguments = "</｜DSML｜ invoke>",
      .separator = "\n",
      .close = "\n</｜DSML｜ calls>",
      .before_key = "<｜DSML｜ parameter name=\"",
      .before_value = R"(" string="true">)",
      .before_json_value = R"(" string="false">)",
      .after_value = "</｜DSML｜ parameter>\n"}},
    {"<|tool_call_argument_begin|>",
     "",
     {.name = "kimi-k2",
      .style = CallStyle::json,
      .call = "<|tool_calls_section_begin|>",
      .end_call = "<|tool_calls_section_end|>",
      .open = "<|tool_calls_section_begin|>",
      .before_name = "<|tool_call_begin|>functions.",
      .after_name = ":$ID<|tool_call_argument_begin|>",
      .after_arguments = "<|tool_call_end|>",
      .close = "<|tool_calls_section_end|>",
      .ids = CallIds::index}},
    {"[TOOL_CALLS]probe_tool[ARGS]",
     "",
     {.name = "mistral",
      .style = CallStyle::json,
      .call = "[TOOL_CALLS]",
      .before_name = "[TOOL_CALLS]",
      .after_name = "[ARGS]"}},
    {"[TOOL_CALLS]probe_tool[CALL_ID]",
     "",
     {.name = "mistral-3.2",
      .style = CallStyle::json,
      .call = "[TOOL_CALLS]",
      .before_name = "[TOOL_CALLS]",
      .after_name = "[CALL_ID]$ID[ARGS]",
      .ids = CallIds::nine_characters}},
    {"[TOOL_CALLS]",
     "",
     {.name = "mistral-nemo",
      .style = CallStyle::json,
      .call = "[TOOL_CALLS]",
      .open = "[TOOL_CALLS][",
      .before_name = R"({"name": ")",
      .after_name = R"(", "arguments": )",
      .after_arguments = R"(, "id": "$ID"})",
      .separator = ", ",
      .close = "]",
      .ids = CallIds::nine_characters}},
    {R"({"name": "probe_tool", "parameters": {"probe_key")",
     "<|header_start|>",
     {.name = "llama-4-json",
      .style = CallStyle::json,
      .call = "<|python_start|>",
      .end_call = "<|python_end|>",
      .before_name = R"({"name": ")",
      .after_name = R"(", "parameters": )",
      .after_arguments = "}",
      .bare = true}},
    {R"({"name": "probe_tool", "parameters": {"probe_key")",
     "",
     {.name = "llama-3",
      .style = CallStyle::json,
      .call = "<|python_tag|>",
      .before_name = R"({"name": ")",
      .after_name = R"(", "parameters": )",
      .after_arguments = "}",
      .bare = true,
      .single = true}},
    {"<|tool_call_start|>[probe_tool(", "", kLfm2Calls},
    {"<function_calls>probe_tool(",
     "",
     {.name = "olmo-3",
      .style = CallStyle::python,
      .call = "<function_calls>",
      .end_call = "</function_calls>",
      .open = "<function_calls>",
      .separator = "\n",
      .close = "</function_calls>"}},
    {"[probe_tool(",
     "",
     {.name = "llama-4",
      .style = CallStyle::python,
      .call = "<|python_start|>",
      .end_call = "<|python_end|>",
      .open = "[",
      .separator = ", ",
      .close = "]",
      .bare = true,
      .python_constants = true}},
    // These templates offer tools, but do not write a call. SmolLM3's describes one.
    {"within <tool_call></tool_call> XML tags", "", kHermesCalls},
    {"List of tools: ", "<|im_start|>", kLfm2Calls},
};

constexpr ReasoningSyntax kThinkTags = {"<think>", "</think>", "\n</think>\n\n"};
constexpr ReasoningSyntax kGemma4Thought = {"<|channel>", "<channel|>", "\n<channel|>", true};
// The lexer gives the header of this channel as `think`.
constexpr ReasoningSyntax kHarmonyAnalysis = {"<|channel|>analysis<|message|>", "<|end|>", "<|end|>"};

// Of rows with the same markers, the one with more white space comes first.
constexpr ReasoningSyntax kReasoningRows[] = {
    kHarmonyAnalysis,
    kGemma4Thought,
    {"[THINK]", "[/THINK]", "[/THINK]"},
    kThinkTags,
    {"<think>", "</think>", "\n</think>\n"},
    {"<think>", "</think>", "\n</think>"},
    {"<think>", "</think>", "</think>\n"},
    {"<think>", "</think>", "</think>"},
};

bool holds_text(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

std::string unescaped_source(std::string_view source) {
  std::string text;
  for (size_t at = 0; at < source.size(); ++at) {
    const bool escaped = source.substr(at).starts_with("\\n");
    text += escaped ? '\n' : source[at];
    at += escaped ? 1 : 0;
  }
  return text;
}

CallSyntax find_call_syntax(std::string_view sample, std::string_view source) {
  if (!holds_text(sample, "probe_tool")) return {};
  const auto row = std::ranges::find_if(kCallRows, [&](const CallRow& one) {
    return holds_text(sample, one.in_sample) && holds_text(source, one.in_source);
  });
  return row == std::end(kCallRows) ? CallSyntax{} : row->syntax;
}

ReasoningSyntax find_reasoning_syntax(std::string_view sample, std::string_view source) {
  for (const ReasoningSyntax& row : kReasoningRows) {
    if (holds_text(sample, std::string("PROBE_REASONING").append(row.reasoning_closer))) return row;
  }
  // The template leaves past reasoning out, but may open it, write an empty one, or cut it from a reply's text.
  const std::string text = unescaped_source(source);
  for (const ReasoningSyntax& row : kReasoningRows) {
    if (holds_text(text, row.think) && holds_text(text, row.reasoning_closer)) return row;
  }
  return holds_text(text, kThinkTags.think) || holds_text(text, kThinkTags.end_think) ? kThinkTags : ReasoningSyntax{};
}

}  // namespace

constinit const ReplySyntax kQwenReplySyntax = {kQwenXmlCalls, kThinkTags};
constinit const ReplySyntax kGemma4ReplySyntax = {kGemma4Calls, kGemma4Thought};
constinit const ReplySyntax kHarmonyReplySyntax = {kHarmonyCalls, kHarmonyAnalysis};

ReplySyntax find_reply_syntax(std::string_view sample, std::string_view source) {
  return {find_call_syntax(sample, source), find_reasoning_syntax(sample, source)};
}

std::vector<CallSyntax> call_syntaxes() {
  std::vector<CallSyntax> all;
  for (const CallRow& row : kCallRows) {
    if (std::ranges::count(all, row.syntax.name, &CallSyntax::name) == 0) all.push_back(row.syntax);
  }
  return all;
}

}  // namespace hearth::chat
