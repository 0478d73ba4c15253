#include "chat/calls/xml_call_parser.h"

#include "base/text.h"
#include "chat/calls/xml_tags.h"
#include "chat/schema/loose_json.h"

namespace hearth::chat {
namespace {

constexpr size_t kNoEnd = std::string_view::npos;
constexpr std::string_view kEndOfCall = "</function>\n</tool_call>";
// Past this, a line is given out only when it ends, so that it is not searched again for each token.
constexpr size_t kLongestStreamedLine = 16'384;

// The name in a line that is just this exact tag. Otherwise it is empty.
std::string_view opened_in(std::string_view line, XmlTag::Kind kind) {
  const std::vector<XmlTag> tags = find_tags(line);
  const bool fits =
      tags.size() == 1 && tags[0].opens(kind) && tags[0].exact && tags[0].end - tags[0].begin == line.size();
  return fits ? tags[0].name : "";
}

void add_arguments(std::string text, std::vector<Delta>& out) {
  if (!text.empty()) out.push_back({Delta::Kind::arguments, std::move(text)});
}

}  // namespace

bool XmlCallParser::begins_call(std::string_view line, std::span<const Tool> tools) {
  const std::vector<XmlTag> tags = find_tags(line);
  if (tags.empty() || tags[0].begin > 0) return false;
  if (tags[0].opens(XmlTag::Kind::call)) return tags[0].own_line;
  return tags[0].opens(XmlTag::Kind::function) && std::ranges::count(tools, tags[0].name, &Tool::name) > 0 &&
         (tags[0].own_line || trim_right(line).ends_with(kCloseFunction));
}

void XmlCallParser::feed(std::string_view text, std::vector<Delta>& out) {
  text_ += text;
  if (state_ == State::closed && trim(text).empty()) return;
  state_ = State::open;
  while ((place_ == Place::header && read_header(out)) || (place_ == Place::between && read_between(out)) ||
         (place_ == Place::value && read_value(out))) {
  }
}

bool XmlCallParser::hold() {
  place_ = Place::held;
  return false;
}

bool XmlCallParser::read_header(std::vector<Delta>& out) {
  const std::string_view text = text_;
  const bool wrapped = text.starts_with(kOpenCall);
  const std::string_view first_line = text.substr(0, text.find('\n'));
  if (!wrapped && find_tags(first_line).at(0).kind == XmlTag::Kind::function) return hold();
  const std::string_view rest = trim_left(text.substr(wrapped ? kOpenCall.size() : first_line.size()));
  const size_t end = rest.find('\n');
  const std::string_view line = rest.substr(0, end);
  if (line.starts_with('{')) return hold();
  if (end == kNoEnd && tagless_length(line) == 0) return false;

  if (const std::string_view name = opened_in(line, XmlTag::Kind::function); wrapped && !name.empty()) {
    line_ = settled_.offset = text.size() - rest.size() + end + 1;
    settled_.name = name;
    write({XmlStep::Kind::call, name}, out);
    place_ = Place::between;
    return true;
  }
  const std::vector<XmlTag> tags = find_tags(line);
  if (any_call_ || (!tags.empty() && tags[0].begin == 0 && !tags[0].closes(XmlTag::Kind::call))) return hold();
  state_ = State::not_a_call;
  return false;
}

// After the header, or after a line that seems to close a value.
bool XmlCallParser::read_between(std::vector<Delta>& out) {
  const std::string_view rest = std::string_view(text_).substr(line_);
  if (rest.starts_with(kEndOfCall)) {
    const std::string_view after = trim_left(rest.substr(kEndOfCall.size()));
    if (after.empty()) state_ = State::closed;
    // Not until the next call is under way, since the marker alone may be a slip.
    constexpr std::string_view kNextCall = "<tool_call>\n<function=";
    if (!after.starts_with(kNextCall)) return !kNextCall.starts_with(after) && hold();
    const size_t next = text_.size() - after.size();
    settle(next, true, out);
    if (state_ == State::unreadable) return hold();
    text_.erase(0, next);
    settled_ = {};
    place_ = Place::header;
    return true;
  }
  const size_t end = rest.find('\n');
  if (end == kNoEnd || kEndOfCall.starts_with(rest)) return false;
  const std::string key(opened_in(rest.substr(0, end), XmlTag::Kind::parameter));
  const bool listed = parameters_ == nullptr || parameters_->types.empty() || parameters_->types.contains(key);
  if (key.empty() || !listed || std::ranges::count(settled_.keys, key) > 0) return hold();

  if (!settled_.keys.empty()) {
    const size_t begin = settled_.offset + 1;
    const size_t closer = line_ - kCloseParameter.size() - 1;
    write_value(std::string_view(text_).substr(begin, std::max(closer - 1, begin) - begin), true, out);
  }
  write({XmlStep::Kind::key, key}, out);
  settled_.keys.push_back(key);
  settled_.offset = line_ + end;
  line_ += end + 1;
  place_ = Place::value;
  return true;
}

bool XmlCallParser::read_value(std::vector<Delta>& out) {
  const size_t end = text_.find('\n', line_);
  const std::string_view line = std::string_view(text_).substr(line_, end - line_);
  if (end == kNoEnd) {
    if (const size_t safe = line.size() > kLongestStreamedLine ? 0 : tagless_length(line))
      send_value(line_ + safe, out);
    return false;
  }
  if (line == kCloseParameter) {
    place_ = Place::between;
  } else if (!find_tags(line).empty()) {
    return hold();
  } else {
    send_value(end, out);
  }
  line_ = end + 1;
  return true;
}

void XmlCallParser::send_value(size_t end, std::vector<Delta>& out) {
  const size_t begin = settled_.offset + 1;
  const std::string_view value = std::string_view(text_).substr(begin, end - begin);
  // Before a tag that is written twice, there may be blank lines.
  if (sent_ > 0 || !trim(value).empty()) write_value(value, false, out);
}

void XmlCallParser::finish(bool complete, std::vector<Delta>& out) {
  if (place_ == Place::header && complete) {
    // The last line has no line break.
    const std::string written = text_;
    feed("\n", out);
    if (place_ == Place::header && !any_call_) state_ = State::not_a_call;
    if (place_ != Place::between) text_ = written;
  }
  if (state_ != State::not_a_call) settle(text_.size(), complete, out);
}

void XmlCallParser::settle(size_t end, bool complete, std::vector<Delta>& out) {
  const auto reading = read_xml_calls(std::string_view(text_).substr(0, end), settled_, complete, tools_);
  if (!reading) {
    if (complete) state_ = State::unreadable;
    return;
  }
  repairs_.add(reading->repairs);
  for (const XmlStep& step : reading->steps) write(step, out);
}

void XmlCallParser::write(const XmlStep& step, std::vector<Delta>& out) {
  switch (step.kind) {
    case XmlStep::Kind::call:
      out.push_back({Delta::Kind::call, std::string(step.text)});
      parameters_ = tools_.find(step.text);
      ending_ = "{}";
      any_call_ = true;
      break;
    case XmlStep::Kind::key: {
      const bool known = parameters_ != nullptr && parameters_->types.contains(step.text);
      types_ = known ? parameters_->types.find(step.text)->second : Types{};
      const bool first = std::exchange(ending_, "}")[0] == '{';
      add_arguments((first ? "{\"" : ",\"") + escape_json(step.text) + (types_.only_text() ? "\":\"" : "\":"), out);
      sent_ = 0;
      break;
    }
    case XmlStep::Kind::value:
    case XmlStep::Kind::cut_value:
      write_value(step.text, step.kind == XmlStep::Kind::value, out);
      break;
    case XmlStep::Kind::arguments:
      add_arguments(read_loose_json(step.text)->json, out);
      ending_ = "";
      break;
    case XmlStep::Kind::json_call: {
      ToolCall call = *read_json_call(step.text);
      write({XmlStep::Kind::call, call.name}, out);
      add_arguments(std::move(call.arguments), out);
      break;
    }
    case XmlStep::Kind::end_call:
      add_arguments(ending_, out);
      break;
    case XmlStep::Kind::content:
      out.push_back({Delta::Kind::content, std::string(step.text)});
      break;
    case XmlStep::Kind::none:
      break;
  }
}

// `value` is from its start. Unless it can only be a string, it waits for its end.
void XmlCallParser::write_value(std::string_view value, bool ends, std::vector<Delta>& out) {
  if (types_.only_text()) {
    add_arguments(escape_json(value.substr(std::min(sent_, value.size()))) + (ends ? "\"" : ""), out);
    sent_ = std::max(sent_, value.size());
  } else if (ends) {
    TypedValue typed = typed_value(value, types_);
    if (typed.loose) repairs_.add(Repair::loose_json);
    add_arguments(std::move(typed.json), out);
  }
}

}  // namespace hearth::chat
