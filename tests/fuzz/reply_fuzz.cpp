// Reads the input as a model's reply, whole and a byte at a time. The first byte picks the family and the
// options. Later bytes below 16 stand for markers and tags.
#include <nlohmann/json.hpp>

#include "base/check.h"
#include "base/text.h"
#include "chat/diff/replies.h"
#include "chat/format/reply_families.h"

namespace hearth::chat {
namespace {

constexpr std::pair<std::string_view, Marker> kPieces[16] = {
    {"<think>", Marker::think},
    {"</think>", Marker::end_think},
    {"<tool_call>", Marker::call},
    {"</tool_call>", Marker::end_call},
    {"<function=run>", Marker::none},
    {"</function>", Marker::none},
    {"<parameter=text>", Marker::none},
    {"<parameter=count>", Marker::none},
    {"<parameter=", Marker::none},
    {"\t", Marker::none},
    {"\n", Marker::none},
    {"</parameter>", Marker::none},
    {"<function=", Marker::none},
    {"\r", Marker::none},
    {"STOP", Marker::none},
    {std::string_view("\0", 1), Marker::none},
};

const ReplySyntax& family_of(uint8_t options) {
  static const std::vector<ReplySyntax> families = [] {
    std::vector<ReplySyntax> all;
    for (const CallSyntax& calls : call_syntaxes()) all.push_back({calls, kQwenReplySyntax});
    return all;
  }();
  return families[options / 6 % families.size()];
}

std::pair<std::string_view, Marker> piece_for(size_t byte, const ReplySyntax& syntax) {
  const std::string_view own[] = {
      syntax.call,        syntax.end_call,        syntax.open.substr(std::min(syntax.open.size(), syntax.call.size())),
      syntax.after_name,  syntax.after_arguments, syntax.before_key,
      syntax.before_value};
  if (syntax.style == CallStyle::xml || byte < 2) return kPieces[byte];
  if (byte - 2 < std::size(own)) return {own[byte - 2], kPieces[byte].second};
  return {byte == 11 ? syntax.after_value : byte == 12 ? syntax.before_name : kPieces[byte].first, Marker::none};
}

Message parse(std::string_view input, uint8_t options, bool bytewise) {
  static const std::vector<Tool> tools = {
      {"run", "", R"({"properties": {"text": {"type": "string"}, "count": {"type": ["integer", "array", "null"]}}})"}};
  ReplyParser parser(family_of(options), static_cast<Opening>(options % 3), tools, {"STOP", "T\n"});
  std::string text;
  const auto feed_text = [&] {
    for (size_t at = 0; at < text.size(); at += bytewise ? 1 : text.size()) {
      parser.feed(std::string_view(text).substr(at, bytewise ? 1 : text.size()));
    }
    text.clear();
  };
  for (const char& c : input) {
    const auto byte = static_cast<unsigned char>(c);
    const auto [piece, marker] =
        byte < 16 ? piece_for(byte, family_of(options)) : std::pair(std::string_view(&c, 1), Marker::none);
    if (marker == Marker::none) {
      text += piece;
    } else {
      feed_text();
      parser.feed(piece, marker);
    }
  }
  feed_text();
  parser.finish(options % 2 == 0);
  Message message = parser.message();
  // The last call of a reply that has failed is not ended.
  if (parser.failure()) message.calls.clear();
  return message;
}

bool is_utf8(const std::string& text) {
  std::string bytes = text;
  return take_utf8(bytes) == text;
}

void read_reply(std::string_view input, uint8_t options) {
  const Message whole = parse(input, options, false);
  const Message split = parse(input, options, true);
  HEARTH_CHECK(whole.content == split.content && whole.reasoning == split.reasoning);
  HEARTH_CHECK(is_utf8(whole.content) && is_utf8(whole.reasoning.value_or("")));
  HEARTH_CHECK(whole.calls.size() == split.calls.size());
  for (size_t i = 0; i < whole.calls.size(); ++i) {
    const ToolCall& call = whole.calls[i];
    HEARTH_CHECK(call.name == split.calls[i].name && call.arguments == split.calls[i].arguments);
    HEARTH_CHECK(options % 2 != 0 || Json::accept(call.arguments));
  }
  HEARTH_CHECK(meaning_of(whole) == meaning_of(split));
}

}  // namespace
}  // namespace hearth::chat

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size > 0) hearth::chat::read_reply({reinterpret_cast<const char*>(data + 1), size - 1}, data[0]);
  return 0;
}
