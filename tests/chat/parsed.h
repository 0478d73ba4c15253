// Feeds a text to a ReplyParser, with its markers as control tokens.
#pragma once

#include <functional>

#include "chat/format/reply_families.h"
#include "chat/reply/parser.h"

namespace hearth::test {

struct Feeding {
  bool thinking = false;
  bool complete = true;
  std::vector<std::string> stop;
  std::function<size_t()> step = [] { return SIZE_MAX; };  // the size of the next piece of text
  chat::CallLimits limits;
  const chat::ReplySyntax* syntax = &chat::kQwenReplySyntax;
};

inline chat::ReplyParser parsed(std::string_view text, std::span<const chat::Tool> tools, const Feeding& feeding = {}) {
  using chat::Marker;
  const chat::ReplySyntax& syntax = *feeding.syntax;
  const std::pair<std::string_view, Marker> markers[] = {{syntax.think, Marker::think},
                                                         {syntax.end_think, Marker::end_think},
                                                         {syntax.call, Marker::call},
                                                         {syntax.end_call, Marker::end_call}};
  chat::ReplyParser parser(syntax, feeding.thinking ? chat::Opening::reasoning : chat::Opening::content, tools,
                           feeding.stop, feeding.limits);
  while (!text.empty()) {
    size_t length = std::min(feeding.step(), text.size());
    Marker marker = Marker::none;
    for (const auto& [spelling, kind] : markers) {
      if (spelling.empty()) continue;
      if (text.starts_with(spelling)) std::tie(length, marker) = std::pair(spelling.size(), kind);
      if (marker == Marker::none) length = std::min(length, text.find(spelling));
    }
    parser.feed(text.substr(0, length), marker);
    text.remove_prefix(length);
  }
  parser.finish(feeding.complete);
  return parser;
}

inline std::string summary(const chat::Message& message) {
  std::string text = message.reasoning.value_or("") + '|' + message.content;
  for (const chat::ToolCall& one : message.calls) text += '|' + one.name + one.arguments;
  return text;
}

}  // namespace hearth::test
