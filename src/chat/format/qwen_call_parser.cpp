#include "chat/format/qwen_call_parser.h"

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace hearth::chat {
namespace {

constexpr std::string_view kFunction = "<function=";
constexpr std::string_view kEndFunction = "</function>";
constexpr std::string_view kParameter = "<parameter=";
constexpr std::string_view kEndParameter = "</parameter>";
constexpr size_t kNone = std::string_view::npos;

enum class Seen { no, maybe, yes };

Seen starts(std::string_view text, std::string_view tag) {
  return text.starts_with(tag) ? Seen::yes : tag.starts_with(text) ? Seen::maybe : Seen::no;
}

Seen starts_next_tag(std::string_view text) { return std::max(starts(text, kParameter), starts(text, kEndFunction)); }

void emit(std::string text, std::vector<Delta>& out) {
  if (!text.empty()) out.push_back({Delta::Kind::arguments, std::move(text)});
}

}  // namespace

void QwenCallParser::feed(std::string_view text, std::vector<Delta>& out) {
  unread_ += text;
  // What waits is not read again for each piece that cannot end the wait.
  if (awaited_ == Awaited::word && trim(text).empty()) return;
  if (awaited_ == Awaited::end_of_tag && text.find_first_of(state_ == State::header ? ">\n" : ">") == kNone) return;
  awaited_ = Awaited::anything;
  while ((state_ == State::header && read_header(out)) || (state_ == State::between && read_between(out)) ||
         (state_ == State::value && read_value(out))) {
  }
}

bool QwenCallParser::await(Awaited what) {
  awaited_ = what;
  return false;
}

bool QwenCallParser::read_header(std::vector<Delta>& out) {
  const std::string_view text = trim_left(unread_);
  const Seen seen = starts(text, kFunction);
  const size_t end = text.find_first_of(">\n");
  if (seen == Seen::maybe) return await(text.empty() ? Awaited::word : Awaited::anything);
  if (seen == Seen::yes && end == kNone) return await(Awaited::end_of_tag);
  const std::string name(seen == Seen::yes ? trim(text.substr(kFunction.size(), end - kFunction.size())) : "");
  if (name.empty()) {
    state_ = State::not_a_call;
    return false;
  }
  const auto tool = std::ranges::find(tools_, name, &Tool::name);
  if (tool != tools_.end()) schema_ = std::make_shared<const Json>(parse_json(tool->parameters));
  out.push_back({Delta::Kind::call, name});
  unread_ = std::string(text.substr(end + 1));
  state_ = State::between;
  return true;
}

bool QwenCallParser::read_between(std::vector<Delta>& out) {
  size_t skip = 0;
  while (starts_next_tag(std::string_view(unread_).substr(skip)) == Seen::no) ++skip;
  unread_.erase(0, skip);
  if (unread_.starts_with(kEndFunction)) {
    unread_.erase(0, kEndFunction.size());
    emit(parameters_ == 0 ? "{}" : "}", out);
    state_ = State::done;
    return false;
  }
  const size_t end = unread_.find('>');
  if (end == kNone) return await(unread_.starts_with(kParameter) ? Awaited::end_of_tag : Awaited::anything);
  const std::string key(trim(std::string_view(unread_).substr(kParameter.size(), end - kParameter.size())));
  unread_.erase(0, end + 1);
  types_ = schema_ ? parameter_types(*schema_, key) : Types{};
  emit((parameters_++ == 0 ? "{\"" : ",\"") + escape_json(key) + (types_.only_text() ? "\":\"" : "\":"), out);
  value_started_ = false;
  state_ = State::value;
  return true;
}

// A value may itself hold </parameter>. The real one has a tag after it and, unless the whole call is written on
// one line, a line break on at least one side. One line break at each end belongs to the markup.
bool QwenCallParser::read_value(std::vector<Delta>& out) {
  if (!value_started_) {
    if (unread_.empty()) return false;
    value_started_ = true;
    block_value_ = unread_[0] == '\n';
    if (block_value_) unread_.erase(0, 1);
  }
  const std::string_view text = unread_;
  const auto with_break = [&](size_t at) { return at > 0 && text[at - 1] == '\n' ? at - 1 : at; };
  for (size_t at = text.find(kEndParameter); at != kNone; at = text.find(kEndParameter, at + 1)) {
    const std::string_view after = text.substr(at + kEndParameter.size());
    const Seen next = starts_next_tag(trim_left(after));
    const bool at_break = with_break(at) < at || after.empty() || after[0] == '\n' || !block_value_;
    if (next == Seen::no || !at_break) continue;
    const bool blank = !after.empty() && trim_left(after).empty();
    const size_t length = with_break(at);
    const size_t markup = at + kEndParameter.size() - length;
    take_value(length, out);
    if (next == Seen::maybe) return await(blank ? Awaited::word : Awaited::anything);
    unread_.erase(0, markup);
    end_value(out);
    return true;
  }
  take_value(with_break(text.size() - overlap(text, kEndParameter)), out);
  return false;
}

void QwenCallParser::take_value(size_t length, std::vector<Delta>& out) {
  const std::string_view text = std::string_view(unread_).substr(0, length);
  if (types_.only_text()) {
    emit(escape_json(text), out);
  } else {
    value_ += text;
  }
  unread_.erase(0, length);
}

void QwenCallParser::end_value(std::vector<Delta>& out) {
  emit(types_.only_text() ? "\"" : typed_value(value_, types_), out);
  value_.clear();
  state_ = State::between;
}

bool QwenCallParser::may_close() const { return state_ != State::value || trim(unread_) == kEndParameter; }

void QwenCallParser::close(std::vector<Delta>& out) {
  if (state_ == State::header) state_ = State::not_a_call;
  if (state_ == State::value) {
    if (!trim_left(unread_).starts_with(kEndParameter) && unread_ != "\n") take_value(unread_.size(), out);
    end_value(out);
  }
  if (state_ != State::between) return;
  unread_ = kEndFunction;
  read_between(out);
}

}  // namespace hearth::chat
