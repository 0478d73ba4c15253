#include "chat/format/qwen_reply.h"

#include "chat/calls/xml_call_matcher.h"
#include "chat/calls/xml_call_parser.h"

namespace hearth::chat {

constinit const ReplySyntax kQwenReplySyntax = {
    .think = "<think>",
    .end_think = "</think>",
    .call = "<tool_call>",
    .end_call = "</tool_call>",
    .reasoning_closer = "\n</think>\n\n",
    .make_call_parser = [](std::span<const Tool> tools) -> std::unique_ptr<CallParser> {
      return std::make_unique<XmlCallParser>(tools);
    },
    .make_call_matcher = [](ToolRules& tools) -> std::unique_ptr<Matcher> {
      return std::make_unique<XmlCallMatcher>(tools);
    },
    .begins_call = XmlCallParser::begins_call};

}  // namespace hearth::chat
