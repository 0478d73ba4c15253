#include "chat/format/chatml.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "chat/schema/keywords.h"

namespace hearth::chat {
namespace {

std::string xml_value(const Json& value, Constants constants) {
  return value.is_string() || (constants == Constants::python && !value.is_structured()) ? python_str(value)
                                                                                         : python_json(value);
}

std::string element(std::string_view name, std::string_view text) {
  return fmt::format("\n<{0}>{1}</{0}>", name, text);
}

std::string description_element(const Json& object) {
  return object.contains("description") ? element("description", strip_unicode(python_str(object["description"]))) : "";
}

std::string other_elements(const Json& object, const std::vector<std::string_view>& handled, Constants constants) {
  std::string text;
  for (auto item = object.begin(); object.is_object() && item != object.end(); ++item) {
    if (std::ranges::count(handled, item.key()) == 0) text += element(item.key(), xml_value(*item, constants));
  }
  return text;
}

std::string xml_tool(const Json& function, Constants constants, bool as_nemotron) {
  const Json& parameters = keyword_of(function, "parameters");
  const Json& properties = keyword_of(parameters, "properties");
  const auto own_place = [&](const Json& object, const char* key) {
    return as_nemotron && object.contains(key) ? element(key, python_json(object[key])) : "";
  };
  std::string listed;
  for (auto property = properties.begin(); properties.is_object() && property != properties.end(); ++property) {
    std::string text = element("name", property.key());
    if (property->contains("type")) text += element("type", python_str((*property)["type"]));
    text += description_element(*property) + own_place(*property, "enum");
    text += other_elements(*property, {"name", "type", "description", as_nemotron ? "enum" : "name"}, constants);
    listed += element("parameter", text + '\n');
  }
  listed += other_elements(parameters, {"type", "properties", as_nemotron ? "required" : "type"}, constants);
  listed += own_place(parameters, "required");
  return element("function", element("name", python_str(keyword_of(function, "name"))) + description_element(function) +
                                 element("parameters", listed + '\n') +
                                 other_elements(function, {"type", "name", "description", "parameters"}, constants) +
                                 '\n');
}

}  // namespace

void write_chatml_turn(Role role, std::string_view text, Markup& out) {
  out.trusted(role == Role::system ? "<|im_start|>system\n" : "<|im_start|>user\n").untrusted(text).trusted(kEndOfTurn);
}

void write_chatml_results(std::span<const Message> results, ResultBreak line_break, bool strip, Markup& out) {
  out.trusted("<|im_start|>user");
  for (const Message& result : results) {
    out.trusted("\n<tool_response>\n")
        .untrusted(strip ? strip_unicode(result.content) : result.content)
        .trusted("\n</tool_response>");
  }
  if (line_break == ResultBreak::after) out.untrusted("\n");
  out.trusted(kEndOfTurn);
}

size_t last_query(std::span<const Message> messages) {
  for (size_t i = messages.size(); i-- > 0;) {
    const std::string_view text = strip_unicode(messages[i].content);
    const bool wrapped = text.starts_with("<tool_response>") && text.ends_with("</tool_response>");
    if (messages[i].role == Role::user && !wrapped) return i;
  }
  return 0;
}

ReplyParts split_reply(const Message& message, std::string_view content) {
  constexpr std::string_view kOpen = "<think>";
  constexpr std::string_view kClose = "</think>";
  if (message.reasoning) return {*message.reasoning, content};
  if (content.find(kClose) == std::string_view::npos) return {"", content};
  std::string_view reasoning = content.substr(0, content.find(kClose));
  if (const size_t open = reasoning.rfind(kOpen); open != std::string_view::npos)
    reasoning.remove_prefix(open + kOpen.size());
  content.remove_prefix(content.rfind(kClose) + kClose.size());
  while (content.starts_with('\n')) content.remove_prefix(1);
  return {reasoning, content};
}

void write_xml_call(const ToolCall& call, Constants constants, Markup& out) {
  out.trusted("<tool_call>\n<function=").untrusted(call.name).trusted(">\n");
  const Json arguments = parse_json(call.arguments);
  if (arguments.is_object()) {
    for (const auto& [key, value] : arguments.items()) {
      out.trusted("<parameter=")
          .untrusted(key)
          .trusted(">\n")
          .untrusted(xml_value(value, constants))
          .trusted("\n</parameter>\n");
    }
  } else if (!arguments.is_null() && !trim(call.arguments).empty()) {
    // Cut off, or otherwise not an object: the model is shown what the client has.
    out.untrusted(call.arguments).untrusted("\n");
  }
  out.trusted("</function>\n</tool_call>");
}

Markup finish_xml_reply(const Message& rest, Stage stage, std::string_view reasoning_closer, Constants constants) {
  Markup out;
  if (stage == Stage::reasoning) out.untrusted(rest.reasoning.value_or("")).trusted(reasoning_closer);
  out.untrusted(rest.content);
  if (!rest.content.empty()) stage = Stage::content;
  for (const ToolCall& call : rest.calls) {
    out.trusted(stage == Stage::content ? "\n\n" : stage == Stage::after_call ? "\n" : "");
    write_xml_call(call, constants, out);
    stage = Stage::after_call;
  }
  return out.trusted(kEndOfTurn);
}

void write_xml_tools(std::span<const Tool> tools, Constants constants, bool as_nemotron, Markup& out) {
  out.trusted(kBeforeTools);
  for (const Tool& tool : tools) {
    if (!tool.definition.empty())
      out.untrusted(xml_tool(keyword_of(parse_json(tool.definition), "function"), constants, as_nemotron));
  }
  out.trusted("\n</tools>\n\n").trusted(kXmlInstructions);
}

}  // namespace hearth::chat
