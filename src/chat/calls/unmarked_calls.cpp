#include "chat/calls/unmarked_calls.h"

#include <cctype>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "chat/calls/text_fit.h"
#include "chat/calls/xml_reading.h"
#include "chat/exact_json.h"

namespace hearth::chat {
namespace {

constexpr size_t kMostWrapping = 256;
// Besides the family's own markers.
constexpr std::string_view kWrappingTags[] = {"<tool_call>", "</tool_call>", "<tools>",
                                              "</tools>",    "<code>",       "</code>"};
// How a call begins where its name does not come first.
constexpr std::string_view kOtherStarts[] = {R"({"arguments":{)", R"({"parameters":{)", R"({"function":{)",
                                             R"({"type":"function")"};
constexpr std::string_view kMembersOfACall[] = {"name", "arguments", "parameters", "type", "id"};

}  // namespace

bool UnmarkedCalls::feed(std::string_view text) {
  return std::ranges::all_of(text, [&](char byte) { return in_object() ? take_object(byte) : take_wrapping(byte); });
}

bool UnmarkedCalls::take_wrapping(char byte) {
  if (++wrapping_ > kMostWrapping) return false;
  if (tag_.empty() && kSpaces.find(byte) == std::string_view::npos) closed_ = false;
  if (!tag_.empty() || byte == '<') {
    tag_ += byte;
    const auto begins = [&](std::string_view tag) { return tag.starts_with(tag_); };
    if (!begins(syntax_->call) && !begins(syntax_->end_call) && std::ranges::none_of(kWrappingTags, begins))
      return false;
    if (byte == '>') closed_ = std::exchange(tag_, {}) == syntax_->end_call;
    return true;
  }
  if (in_language_ && (std::isalnum(static_cast<unsigned char>(byte)) != 0 || byte == '_')) return true;
  in_language_ = byte == '`' && ++backticks_ % (2 * kFenceLength) == kFenceLength;
  if (byte == '{') return take_object(byte);
  return std::string_view(calls_.empty() ? "`[ \t\r\n" : "`],} \t\r\n").find(byte) != std::string_view::npos;
}

bool UnmarkedCalls::take_object(char byte) {
  // The last brace is often left out.
  if (translator_.depth() == 1 && !translator_.in_string() && (byte == '`' || byte == '<'))
    return take_object('}') && take_wrapping(byte);
  if (!translator_.take(byte, json_) || !may_name_a_tool()) return false;
  if (in_object()) return true;
  auto call = call_in(std::exchange(json_, {}));
  if (!call) return false;
  lacks_arguments_ = lacks_arguments_ || call->arguments.empty();
  calls_.push_back({std::move(call->name), call->arguments.empty() ? "{}" : std::move(call->arguments)});
  promising_ = false;
  wrapping_ = 0;
  return true;
}

bool UnmarkedCalls::may_name_a_tool() {
  if (promising_) return true;
  if (json_.size() > kMostWrapping) return false;
  const TextFit key = fit_text(json_, R"({"name":")");
  Likeness best = key.open() ? Likeness::start : Likeness::none;
  for (const std::string_view start : kOtherStarts) best = std::max(best, fit_text(json_, start).likeness);
  if (key.whole()) {
    const std::string_view name = std::string_view(json_).substr(key.length);
    for (const Tool& tool : tools_) {
      if (const std::string quoted = tool.name + '"'; quoted.starts_with(name))
        best = std::max(best, quoted == name ? Likeness::whole : Likeness::start);
    }
  }
  promising_ = best == Likeness::whole;
  return best != Likeness::none;
}

// Its arguments are empty where the object has only a name.
std::optional<ToolCall> UnmarkedCalls::call_in(const std::string& json) const {
  const Json whole = parse_arguments(json);
  const Json& object = whole.contains("function") ? whole["function"] : whole;
  if (!object.is_object()) return std::nullopt;
  for (const auto& member : object.items()) {
    if (std::ranges::count(kMembersOfACall, member.key()) == 0) return std::nullopt;
  }
  // The model may be quoting the tool's definition.
  if (object.contains("parameters") && object["parameters"].contains("properties")) return std::nullopt;
  auto call = read_json_call(compact_json(object));
  if (!call || std::ranges::count(tools_, call->name, &Tool::name) == 0) return std::nullopt;
  if (object.size() == 1) call->arguments.clear();
  return call;
}

std::vector<ToolCall> UnmarkedCalls::calls() const {
  UnmarkedCalls ended = *this;
  if (translator_.depth() == 1 && !ended.feed("}")) return {};
  if (ended.in_object() || !tag_.empty() || (ended.lacks_arguments_ && !closed_)) return {};
  return ended.calls_;
}

}  // namespace hearth::chat
