#include "chat/calls/tag_call_matcher.h"

#include <utility>

#include "base/text.h"
#include "chat/calls/text_fit.h"

namespace hearth::chat {
namespace {

// Longer than any tag.
constexpr size_t kRememberedBytes = 64;

}  // namespace

bool TagCallMatcher::then(std::string_view fixed, Place place) {
  fixed_ = fixed;
  place_ = place;
  word_.clear();
  key_.clear();
  return true;
}

bool TagCallMatcher::take(char byte) {
  if (!fixed_.empty()) return std::exchange(fixed_, fixed_.substr(1))[0] == byte;
  switch (place_) {
    case Place::name:
      return take_name(byte);
    case Place::tag:
      return take_tag(byte);
    case Place::key:
      return take_key(byte);
    case Place::opener:
      return take_opener(byte);
    case Place::free_value:
      return take_free(byte);
    case Place::typed_value:
      return take_typed(byte);
    default:
      return false;
  }
}

// A tag counts the same as one token or as several. Only a name or a key cannot hold a marker of another kind.
bool TagCallMatcher::take_marker(std::string_view marker) {
  return take_text(marker) && (place_ != Place::key || key_.empty());
}

// The tags that a value has opened need not be closed, and then the end of the call looks like a part of the value.
bool TagCallMatcher::may_end() const {
  return done() || (place_ == Place::free_value && trim_right(word_).ends_with(syntax_->end_call));
}

bool TagCallMatcher::take_name(char byte) {
  if (tools_->has_name_starting(word_ + byte)) {
    word_ += byte;
    return true;
  }
  if (!tools_->has(word_)) return false;
  const ToolRules::Arguments arguments = tools_->arguments(word_);
  binding_ = arguments.binding;
  if (arguments.objects.size() == 1) object_ = arguments.objects[0];
  return then(syntax_->after_name, Place::tag) && take(byte);
}

bool TagCallMatcher::take_tag(char byte) {
  word_ += byte;
  if (may_add_key() && syntax_->before_key.starts_with(word_))
    return word_ != syntax_->before_key || then("", Place::key);
  if (!syntax_->after_arguments.starts_with(word_) || (object_ != nullptr && !keys_.has_required(*object_)))
    return false;
  return word_ != syntax_->after_arguments || then("", Place::done);
}

bool TagCallMatcher::take_key(char byte) {
  if (byte == syntax_->before_value[0] && key_reader_.between()) {
    if (key_.empty() || (object_ != nullptr && !keys_.may_add(*object_, key_))) return false;
    value_ = object_ == nullptr ? nullptr : &object_->member(key_);
    keys_ = keys_.with(key_);
    return then("", Place::opener) && take(byte);
  }
  const auto range = key_reader_.take(byte);
  // The parser trims a key.
  if (!range || byte == '\n' || (key_.empty() && kSpaces.find(byte) != std::string_view::npos)) return false;
  if (object_ != nullptr && !keys_.may_continue(*object_, key_, *range)) return false;
  if (key_reader_.between()) key_ += range->first;
  return true;
}

bool TagCallMatcher::take_opener(char byte) {
  const auto any_shape = [&](auto fits) { return value_ == nullptr || std::ranges::any_of(*value_, fits); };
  const bool marks_types = !syntax_->before_json_value.empty();
  word_ += byte;
  const bool as_text = syntax_->before_value.starts_with(word_) &&
                       (!marks_types || any_shape([](const Shape* shape) { return shape->text != nullptr; }));
  const bool as_json = syntax_->before_json_value.starts_with(word_) &&
                       any_shape([](const Shape* shape) { return shape->text == nullptr; });
  if (!as_text && !as_json) return false;
  if (word_ != syntax_->before_value && word_ != syntax_->before_json_value) return true;

  quoted_ = closer_ = 0;
  since_end_.clear();
  json_.reset();
  text_.reset();
  const auto is_free = [](const Shape* shape) { return shape->text && shape->text->takes_anything(); };
  if (value_ == nullptr || (as_text && any_shape(is_free))) return then("", Place::free_value);
  if (as_json || !marks_types) json_.emplace(*value_);
  if (as_text) text_.emplace(*value_, false);
  return then("", Place::typed_value);
}

// Unless the schema is binding, a closing tag ends the value only once the next tag has been written.
bool TagCallMatcher::take_free(char byte) {
  const std::string_view closer = trim(syntax_->after_value);
  if (!since_end_.empty()) {
    const std::string_view after = std::string_view(since_end_ += byte).substr(closer.size());
    const TextFit key = may_add_key() ? fit_text(after, syntax_->before_key) : TextFit{};
    const TextFit end = fit_text(after, syntax_->after_arguments);
    if (key.whole() || end.whole()) return then("", key.whole() ? Place::key : Place::done);
    if ((!key.open() && !end.open()) || after.size() > kRememberedBytes) since_end_.clear();
  }
  word_ += byte;
  if (word_.size() > kRememberedBytes) word_.erase(0, 1);
  if (word_.ends_with(syntax_->before_key)) ++quoted_;
  if (!word_.ends_with(closer)) return true;
  if (quoted_ > 0) {
    --quoted_;
    return true;
  }
  since_end_ = closer;
  return !binding_ || then(syntax_->after_value.substr(closer.size()), Place::tag);
}

bool TagCallMatcher::take_typed(char byte) {
  const std::string_view closer = trim(syntax_->after_value);
  if (byte == closer[0]) {
    closer_ = (json_ && json_->may_end()) || (text_ && !text_->accepted().empty()) ? 1 : 0;
  } else {
    closer_ = closer_ > 0 && closer[closer_] == byte ? closer_ + 1 : 0;
  }
  if (closer_ == closer.size()) return then(syntax_->after_value.substr(closer.size()), Place::tag);
  // A string is written bare.
  if (json_ && ((trim(word_).empty() && byte == '"') || !json_->take(byte))) json_.reset();
  if (text_ && !text_->take(byte)) text_.reset();
  if (trim(word_).empty()) word_ = byte;
  return closer_ > 0 || json_ || text_;
}

}  // namespace hearth::chat
