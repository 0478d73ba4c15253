#include "chat/calls/whole_call_parser.h"

#include "base/text.h"

namespace hearth::chat {

void WholeCallParser::feed(std::string_view text, std::vector<Delta>& out) {
  text_ += text;
  while (state_ != State::not_a_call && (in_call_ ? read_call(out) : read_content(out))) {
  }
  if (state_ != State::not_a_call) state_ = any_call_ && !in_call_ && trim(text_).empty() ? State::closed : State::open;
}

bool WholeCallParser::read_content(std::vector<Delta>& out) {
  const size_t open = text_.find(syntax_.open);
  if (open == std::string::npos) return false;
  const std::string_view body = trim_left(std::string_view(text_).substr(open + syntax_.open.size()));
  in_call_ = body.starts_with(syntax_.start);
  if (!in_call_ && syntax_.start.starts_with(body)) return false;
  if (!in_call_ && !any_call_) state_ = State::not_a_call;
  if (state_ == State::not_a_call) return false;
  const std::string content = text_.substr(0, open + (in_call_ ? 0 : syntax_.open.size()));
  if (!trim(content).empty()) out.push_back({Delta::Kind::content, content});
  text_.erase(0, open + syntax_.open.size());
  searched_ = 0;
  return true;
}

// A string may hold the closing marker too.
bool WholeCallParser::read_call(std::vector<Delta>& out) {
  for (size_t close = 0;
       !syntax_.close.empty() && (close = text_.find(syntax_.close, searched_)) != std::string::npos;) {
    searched_ = close + 1;
    if (!give_out(close, out)) continue;
    text_.erase(0, close + syntax_.close.size());
    return true;
  }
  searched_ = std::max(searched_, text_.size() - std::min(text_.size(), syntax_.close.size()));
  return false;
}

bool WholeCallParser::give_out(size_t end, std::vector<Delta>& out) {
  auto call = syntax_.read(trim(std::string_view(text_).substr(0, end)), repairs_);
  if (!call) return false;
  out.push_back({Delta::Kind::call, std::move(call->name)});
  out.push_back({Delta::Kind::arguments, std::move(call->arguments)});
  in_call_ = false;
  return any_call_ = true;
}

void WholeCallParser::finish(bool complete, std::vector<Delta>& out) {
  if (!in_call_) {
    if (!syntax_.close.empty() && trim(text_) == syntax_.close) return repairs_.add(Repair::extra_tag);
    if (!any_call_ && complete) state_ = State::not_a_call;
    if (any_call_ && !trim(text_).empty()) out.push_back({Delta::Kind::content, text_});
  } else if (complete && !give_out(text_.size(), out)) {
    state_ = State::unreadable;
  } else if (complete && !syntax_.close.empty()) {
    repairs_.add(Repair::missing_tag);
  }
}

}  // namespace hearth::chat
