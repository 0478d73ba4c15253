#include "chat/calls/xml_call_matcher.h"

#include "chat/calls/xml_tags.h"

namespace hearth::chat {
namespace {

constexpr std::string_view kEndOfValue = "\n</parameter>";
// Longer than any tag or word that is looked for.
constexpr size_t kLongestWord = 16;
// Qwen3.5 was trained on Python's spelling of these.
constexpr std::pair<std::string_view, std::string_view> kSpelledAsInPython[] = {
    {"True", "true"}, {"False", "false"}, {"None", "null"}};

}  // namespace

bool XmlCallMatcher::then(std::string_view fixed, Place place) {
  fixed_ = fixed;
  place_ = place;
  word_.clear();
  key_.clear();
  return true;
}

bool XmlCallMatcher::take(char byte) {
  if (!fixed_.empty()) return std::exchange(fixed_, fixed_.substr(1))[0] == byte;
  switch (place_) {
    case Place::name:
      return take_name(byte);
    case Place::tag:
      return take_tag(byte);
    case Place::key:
      return take_key(byte);
    case Place::free_value:
      return take_free(byte);
    case Place::typed_value:
      return take_typed(byte);
    default:
      return !binding_;
  }
}

bool XmlCallMatcher::take_marker(std::string_view marker) {
  return (place_ == Place::free_value || place_ == Place::done) && take_text(marker);
}

bool XmlCallMatcher::may_end() const {
  return done() || (place_ == Place::free_value && (!binding_ || word_ == kCloseCall));
}

bool XmlCallMatcher::take_name(char byte) {
  if (byte != '>') return tools_->has_name_starting(word_ += byte);
  if (!tools_->has(word_)) return false;
  const ToolRules::Arguments arguments = tools_->arguments(word_);
  binding_ = arguments.binding;
  if (arguments.objects.size() == 1) object_ = arguments.objects[0];
  return then("\n", Place::tag);
}

bool XmlCallMatcher::take_tag(char byte) {
  word_ += byte;
  if (may_add_key() && kOpenParameter.starts_with(word_)) return word_ != kOpenParameter || then("", Place::key);
  if (!kCloseFunction.starts_with(word_) || (object_ != nullptr && !keys_.has_required(*object_))) return false;
  return word_ != kCloseFunction || then("\n</tool_call>", Place::done);
}

bool XmlCallMatcher::take_key(char byte) {
  if (byte == '>' && key_reader_.between()) {
    if (key_.empty() || (object_ != nullptr && !keys_.may_add(*object_, key_))) return false;
    begin_value();
    return true;
  }
  const auto range = key_reader_.take(byte);
  if (!range || byte == '\n' || byte == '<') return false;
  if (object_ != nullptr && !keys_.may_continue(*object_, key_, *range)) return false;
  if (key_reader_.between()) key_ += range->first;
  return true;
}

void XmlCallMatcher::begin_value() {
  value_ = object_ == nullptr ? nullptr : &object_->member(key_);
  keys_ = keys_.with(key_);
  quoted_ = closer_ = 0;
  after_closer_ = false;
  const auto is_free = [](const Shape* shape) { return shape->text && shape->text->takes_anything(); };
  if (value_ == nullptr || std::ranges::any_of(*value_, is_free)) {
    then("\n", Place::free_value);
    return;
  }
  json_.emplace(*value_);
  text_.emplace(*value_, false);
  then("\n", Place::typed_value);
}

// Unless the schema is binding, a closing tag ends the value only once the next tag has begun.
bool XmlCallMatcher::take_free(char byte) {
  if (byte == '\n') {
    const bool closer = word_ == kCloseParameter;
    after_closer_ = closer && quoted_ == 0;
    if (closer && quoted_ > 0) --quoted_;
    word_.clear();
    return !after_closer_ || !binding_ || then("", Place::tag);
  }
  if (word_.size() < kLongestWord) word_ += byte;
  if (after_closer_ && word_ == kCloseFunction) return then("", Place::done);
  if (after_closer_ && word_ == kOpenParameter && may_add_key()) return then("", Place::key);
  if (word_.size() == kOpenParameter.size() && word_.starts_with("<parameter")) ++quoted_;
  return true;
}

bool XmlCallMatcher::is_python_word(bool whole) const {
  return std::ranges::any_of(kSpelledAsInPython, [&](const auto& word) {
    if (whole ? word.first != word_ : !word.first.starts_with(word_)) return false;
    return std::ranges::any_of(
        *value_, [&](const Shape* shape) { return std::ranges::binary_search(shape->words, word.second); });
  });
}

bool XmlCallMatcher::take_typed(char byte) {
  if (byte == '\n') {
    closer_ = (json_ && json_->may_end()) || (text_ && !text_->accepted().empty()) || is_python_word(true) ? 1 : 0;
  } else {
    closer_ = closer_ > 0 && kEndOfValue[closer_] == byte ? closer_ + 1 : 0;
  }
  if (closer_ == kEndOfValue.size()) return then("\n", Place::tag);
  // A string is written bare.
  if (json_ && ((word_.empty() && byte == '"') || !json_->take(byte))) json_.reset();
  if (text_ && !text_->take(byte)) text_.reset();
  if (word_.size() < kLongestWord) word_ += byte;
  return closer_ > 0 || json_ || text_ || is_python_word(false);
}

}  // namespace hearth::chat
