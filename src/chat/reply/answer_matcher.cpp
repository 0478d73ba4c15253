#include "chat/reply/answer_matcher.h"

namespace hearth::chat {

std::unique_ptr<Matcher> AnswerMatcher::clone() const {
  auto copy = std::make_unique<AnswerMatcher>(*syntax_, nullptr, new_call_);
  copy->json_ = json_;
  if (call_) copy->call_ = call_->clone();
  copy->begun_ = begun_;
  copy->breaks_ = breaks_;
  return copy;
}

void AnswerMatcher::begin_part() {
  // Calls that share their markers have all been written once those are closed.
  const bool may_call = new_call_ && (!begun_ || (syntax_->close.empty() && !syntax_->single));
  call_ = may_call ? new_call_->clone() : nullptr;
  begun_ = true;
  breaks_ = 0;
}

bool AnswerMatcher::take(char byte) {
  if (between_parts() && byte == '\n') return ++breaks_ <= (begun_ ? 1 : 2);
  if (between_parts()) begin_part();
  if (json_ && !json_->take(byte)) json_.reset();
  if (call_ && !call_->take(byte)) call_.reset();
  return json_ || call_;
}

bool AnswerMatcher::take_marker(std::string_view marker) {
  if (between_parts()) begin_part();
  // The parser would act on these two, even in a string.
  const bool shapes_reply = marker == syntax_->call || marker == syntax_->end_think;
  if (json_ && (shapes_reply || !json_->take_marker(marker))) json_.reset();
  if (call_ && !call_->take_marker(marker)) call_.reset();
  return json_ || call_;
}

}  // namespace hearth::chat
