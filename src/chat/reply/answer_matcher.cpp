#include "chat/reply/answer_matcher.h"

#include "chat/schema/json_matcher.h"

namespace hearth::chat {

std::unique_ptr<Matcher> AnswerMatcher::clone() const {
  auto copy = std::make_unique<AnswerMatcher>(*syntax_, json_, tools_);
  if (part_) copy->part_ = part_->clone();
  copy->calling_ = calling_;
  copy->breaks_ = breaks_;
  return copy;
}

bool AnswerMatcher::take(char byte) {
  if (part_ && !(calling_ && part_->done())) return part_->take(byte);
  if (byte == '\n') return ++breaks_ <= (part_ ? 1 : 2);
  if (part_ || json_ == nullptr) return false;
  breaks_ = 0;
  part_ = std::make_unique<JsonMatcher>(*json_);
  return part_->take(byte);
}

bool AnswerMatcher::take_marker(std::string_view marker) {
  if (part_ && !(calling_ && part_->done())) return part_->take_marker(marker);
  if (marker != syntax_->call || tools_ == nullptr) return false;
  part_ = make_call_matcher(*syntax_, *tools_);
  calling_ = true;
  breaks_ = 0;
  return true;
}

}  // namespace hearth::chat
