#include "chat/schema/json_matcher.h"

namespace hearth::chat {
namespace {

constexpr size_t kIndent = 4;

Likeness likeness(const Shape& shape, const std::string& word) {
  if (shape.kind == Shape::Kind::number) return shape.range.check(word);
  const auto next = std::ranges::lower_bound(shape.words, word);
  if (next == shape.words.end() || !next->starts_with(word)) return Likeness::none;
  return *next == word ? Likeness::whole : Likeness::start;
}

}  // namespace

TextReadings::TextReadings(const Union& shapes, bool json) : reader_(json) {
  for (const Shape* shape : shapes) {
    if (shape->kind == Shape::Kind::string) readings_.emplace_back(shape, TextRule::Cursor{});
  }
}

bool TextReadings::take(char byte) {
  const auto range = reader_.take(byte);
  size_t kept = 0;
  for (size_t i = 0; range && i < readings_.size(); ++i) {
    const auto [shape, cursor] = readings_[i];
    if (const auto next = shape->text->next(cursor, *range))
      readings_[kept++] = {shape, reader_.between() ? *next : cursor};
  }
  readings_.resize(kept);
  return kept > 0;
}

Union TextReadings::accepted() const {
  Union shapes;
  for (const auto& [shape, cursor] : readings_) {
    if (reader_.between() && shape->text->accepts(cursor)) shapes.push_back(shape);
  }
  return shapes;
}

template <class Fits>
JsonMatcher::Level* JsonMatcher::narrow(Fits fits) {
  auto level = std::make_shared<Level>(*level_);
  std::erase_if(level->shapes, [&](const Shape* shape) { return !fits(*shape); });
  level_ = level;
  return level->shapes.empty() ? nullptr : level.get();
}

bool JsonMatcher::take(char byte) {
  if (place_ == Place::string) {
    return byte == '"' && text_->between_characters() ? end_value(text_->accepted()) : text_->take(byte);
  }
  if (place_ == Place::word) return take_word(byte);
  if (place_ == Place::key) return take_key(byte);
  if (byte == ' ' || byte == '\n' || byte == '\t') return take_space(byte);
  spaced_ = false;
  switch (place_) {
    case Place::first_item:
      return byte == ']' ? close(byte) : begin_value(byte);
    case Place::value:
      return begin_value(byte);
    case Place::first_key:
    case Place::next_key:
      if (byte == '}' && place_ == Place::first_key) return close(byte);
      place_ = Place::key;
      key_.clear();
      return byte == '"' && narrow([&](const Shape& shape) { return level_->keys.may_add_any(shape); }) != nullptr;
    case Place::colon:
      place_ = Place::value;
      return byte == ':';
    case Place::after_value:
      return byte == ',' ? take_comma() : close(byte);
    default:
      return false;
  }
}

bool JsonMatcher::take_space(char byte) {
  if (!level_ || place_ == Place::colon) return false;
  if (!std::exchange(spaced_, true)) {
    space_ = byte == '\n' ? kIndent * level_->depth : 0;
    return byte == ' ' || (byte == '\n' && (place_ != Place::value || level_->is_array));
  }
  const size_t width = byte == '\t' ? kIndent : 1;
  if (byte == '\n' || width > space_) return false;
  space_ -= width;
  return true;
}

bool JsonMatcher::begin_value(char byte) {
  using enum Shape::Kind;
  const Shape::Kind kind = byte == '"' ? string : byte == '[' ? array : byte == '{' ? object : word;
  Union shapes;
  const auto add = [&](const Union& value) {
    std::ranges::copy_if(value, std::back_inserter(shapes),
                         [&](const Shape* shape) { return (shape->kind == number ? word : shape->kind) == kind; });
  };
  if (level_) {
    std::set<const Union*> values;
    for (const Shape* shape : level_->shapes) values.insert(&level_->value_for(*shape));
    for (const Union* value : values) add(*value);
  } else {
    add(*root_);
  }
  std::ranges::sort(shapes);
  shapes.erase(std::ranges::unique(shapes).begin(), shapes.end());
  if (shapes.empty()) return false;

  if (kind == word) {
    place_ = Place::word;
    word_shapes_ = std::move(shapes);
    word_.clear();
    return take_word(byte);
  }
  if (kind == string) {
    place_ = Place::string;
    text_.emplace(shapes, true);
    return true;
  }
  const size_t depth = level_ ? level_->depth + 1 : 1;
  place_ = kind == array ? Place::first_item : Place::first_key;
  level_ = std::make_shared<const Level>(Level{level_, depth, kind == array, std::move(shapes)});
  return depth <= kMaxJsonDepth;
}

bool JsonMatcher::take_word(char byte) {
  if (std::string_view(",]} \n").find(byte) != std::string_view::npos) {
    return !word_.empty() && end_value(whole_words()) && take(byte);
  }
  word_ += byte;
  std::erase_if(word_shapes_, [&](const Shape* shape) { return likeness(*shape, word_) == Likeness::none; });
  return !word_shapes_.empty();
}

Union JsonMatcher::whole_words() const {
  Union shapes = word_shapes_;
  std::erase_if(shapes, [&](const Shape* shape) { return likeness(*shape, word_) != Likeness::whole; });
  return shapes;
}

bool JsonMatcher::take_key(char byte) {
  if (byte == '"' && key_reader_.between()) {
    Level* level = narrow([&](const Shape& shape) { return level_->keys.may_add(shape, key_); });
    if (level == nullptr) return false;
    level->keys = level->keys.with(key_);
    level->key = key_;
    place_ = Place::colon;
    return true;
  }
  const auto range = key_reader_.take(byte);
  const auto goes_on = [&](const Shape* shape) { return level_->keys.may_continue(*shape, key_, *range); };
  if (!range || std::ranges::none_of(level_->shapes, goes_on)) return false;
  if (key_reader_.between()) key_ += range->first;
  return true;
}

bool JsonMatcher::take_comma() {
  place_ = level_->is_array ? Place::value : Place::next_key;
  return narrow([&](const Shape& shape) {
           return level_->is_array ? !shape.item(level_->items).empty() : level_->keys.may_add_any(shape);
         }) != nullptr;
}

bool JsonMatcher::close(char byte) {
  if (byte != (level_->is_array ? ']' : '}')) return false;
  narrow([&](const Shape& shape) { return level_->items >= shape.least_items && level_->keys.has_required(shape); });
  const std::shared_ptr<const Level> closed = std::exchange(level_, level_->outer);
  return end_value(closed->shapes);
}

// `accepted` is in order.
bool JsonMatcher::end_value(const Union& accepted) {
  if (accepted.empty()) return false;
  text_.reset();
  word_shapes_.clear();
  place_ = level_ ? Place::after_value : Place::done;
  if (!level_) return true;
  const auto is_accepted = [&](const Shape* shape) { return std::ranges::binary_search(accepted, shape); };
  ++narrow([&](const Shape& shape) { return std::ranges::any_of(level_->value_for(shape), is_accepted); })->items;
  return true;
}

bool JsonMatcher::take_marker(std::string_view marker) {
  return place_ == Place::string && marker.find_first_of("\"\\") == std::string_view::npos && take_text(marker);
}

bool JsonMatcher::may_end() const { return done() || (place_ == Place::word && !level_ && !whole_words().empty()); }

}  // namespace hearth::chat
