#include "chat/format/qwen_reply.h"

#include "chat/format/qwen_call_parser.h"

namespace hearth::chat {
namespace {

constexpr size_t kMostOptionalInARow = 64;

// A value and its end tag. Strings are bare, and Qwen3.5 spells the constants as Python does.
std::string value_rule(const ParameterRules& parameter, GrammarBuilder& grammar) {
  std::vector<std::string> choices = parameter.options;
  if (choices.empty()) {
    if (parameter.json.empty()) return grammar.text_through("\n</parameter>") + R"( "\n")";
    choices.push_back(parameter.json);
    if ((parameter.types.bits & Types::boolean) != 0) choices.emplace_back(R"("True" | "False")");
    if ((parameter.types.bits & Types::null) != 0) choices.emplace_back(R"("None")");
  }
  return gbnf_any_of(choices) + R"( "\n</parameter>\n")";
}

// Required parameters come in order, and optional ones anywhere among them.
std::string function_rule(const Tool& tool, GrammarBuilder& grammar) {
  std::vector<std::string> required;
  std::vector<std::string> optional;
  for (const ParameterRules& parameter : grammar.parameters(tool)) {
    const std::string tag = gbnf_literal(fmt::format("<parameter={}>\n", parameter.name));
    (parameter.required ? required : optional).push_back(tag + ' ' + value_rule(parameter, grammar));
  }
  const size_t repeats = std::min(optional.size(), kMostOptionalInARow);
  const std::string extras =
      optional.empty() ? "" : fmt::format("{}{{0,{}}}", grammar.rule(gbnf_any_of(optional)), repeats);
  grammar.count_repeats((required.size() + 1) * repeats);
  std::string body = gbnf_literal(tool.name + ">\n") + ' ' + extras;
  for (const std::string& one : required) body += fmt::format(" {} {}", one, extras);
  return grammar.rule(body);
}

std::string calls_rule(std::span<const Tool> tools, Token call, Token end_call, GrammarBuilder& grammar) {
  std::vector<std::string> functions;
  for (const Tool& tool : tools) functions.push_back(function_rule(tool, grammar));
  const std::string one = grammar.rule(
      fmt::format(R"(<[{}]> "\n<function=" {} "</function>\n" <[{}]>)", call, gbnf_any_of(functions), end_call));
  return fmt::format(R"({0} ("\n" {0})*)", one);
}

std::unique_ptr<CallParser> make_qwen_call_parser(std::span<const Tool> tools) {
  return std::make_unique<QwenCallParser>(tools);
}

std::string call_header(std::string_view name) { return fmt::format("\n<function={}>", name); }

}  // namespace

constinit const ReplySyntax kQwenReplySyntax = {.think = "<think>",
                                                .end_think = "</think>",
                                                .call = "<tool_call>",
                                                .end_call = "</tool_call>",
                                                .reasoning_closer = "\n</think>\n\n",
                                                .make_call_parser = make_qwen_call_parser,
                                                .call_header = call_header,
                                                .call_grammar = calls_rule};

}  // namespace hearth::chat
