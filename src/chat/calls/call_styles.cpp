#include "chat/calls/call_styles.h"

#include "chat/calls/gemma_calls.h"
#include "chat/calls/script_matcher.h"
#include "chat/calls/whole_call_parser.h"
#include "chat/calls/xml_call_matcher.h"
#include "chat/calls/xml_call_parser.h"
#include "chat/format/harmony.h"
#include "chat/schema/loose_json.h"

namespace hearth::chat {
namespace {

std::optional<ToolCall> read_qwen3_call(std::string_view body, Repairs& repairs) {
  const auto loose = read_loose_json(body);
  auto call = loose && loose->length == body.size() ? read_json_call(loose->json) : std::nullopt;
  if (call && loose->json != body) repairs.add(Repair::loose_json);
  return call;
}

std::unique_ptr<Matcher> make_qwen3_matcher(ToolRules& tools) {
  ScriptStep step;
  add_tool_options(step, tools, "\n{\"name\": \"", "\", \"arguments\": ", [](const Union& objects) {
    return ScriptStep{std::make_shared<JsonMatcher>(objects), false, {{"}\n" + marker_token("</tool_call>"), nullptr}}};
  });
  return std::make_unique<ScriptMatcher>(std::move(step));
}

}  // namespace

std::unique_ptr<CallParser> make_call_parser(const CallSyntax& syntax, std::span<const Tool> tools) {
  if (syntax.style == CallStyle::xml) return std::make_unique<XmlCallParser>(tools);
  if (syntax.style == CallStyle::gemma) return make_gemma_call_parser(tools);
  if (syntax.style == CallStyle::channels) return make_harmony_call_parser();
  return std::make_unique<WholeCallParser>(WholeCallParser::Syntax{syntax.call, syntax.end_call, "{", read_qwen3_call});
}

std::unique_ptr<Matcher> make_call_matcher(const CallSyntax& syntax, ToolRules& tools) {
  if (syntax.style == CallStyle::xml) return std::make_unique<XmlCallMatcher>(tools);
  return syntax.style == CallStyle::gemma ? make_gemma_call_matcher(tools) : make_qwen3_matcher(tools);
}

}  // namespace hearth::chat
