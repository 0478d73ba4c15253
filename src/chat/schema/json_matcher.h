// Keeps a JSON value to its schema. For one thread at a time.
#pragma once

#include "chat/schema/matcher.h"
#include "chat/schema/members.h"

namespace hearth::chat {

// The strings that a text may still become. It is the same within quotes and without.
class TextReadings {
 public:
  TextReadings(const Union& shapes, bool json);

  bool take(char byte);
  bool between_characters() const { return reader_.between(); }
  // The shapes for which the text may end here.
  Union accepted() const;

 private:
  CharReader reader_;
  std::vector<std::pair<const Shape*, TextRule::Cursor>> readings_;
};

// JSON's structure does not depend on the schema. So there is one stack of open brackets, and each level holds the
// shapes that still fit: alternatives add up as they nest, and never multiply. The schema must outlive the matcher.
//
// White space is a space, or a line break and up to four spaces or one tab for each level.
class JsonMatcher final : public Matcher {
 public:
  explicit JsonMatcher(const Union& root) : root_(&root) {}

  std::unique_ptr<Matcher> clone() const override { return std::make_unique<JsonMatcher>(*this); }
  bool take(char byte) override;
  // In a string, a marker is text.
  bool take_marker(std::string_view marker) override;
  bool may_end() const override;
  bool done() const override { return place_ == Place::done; }

 private:
  enum class Place { value, first_item, string, word, first_key, next_key, key, colon, after_value, done };

  // An array or an object that is open. Copies of the matcher share it.
  struct Level {
    const Union& value_for(const Shape& shape) const { return is_array ? shape.item(items) : shape.member(key); }

    std::shared_ptr<const Level> outer;
    size_t depth = 1;
    bool is_array = false;
    Union shapes;
    size_t items = 0;
    WrittenKeys keys;
    std::u32string key;  // of the value that is being written
  };

  bool take_space(char byte);
  bool begin_value(char byte);
  bool take_word(char byte);
  bool take_key(char byte);
  bool take_comma();
  bool close(char byte);
  bool end_value(const Union& accepted);
  Union whole_words() const;
  // Replaces the innermost level by a copy that has only the shapes that `fits`. Null if there is none.
  template <class Fits>
  Level* narrow(Fits fits);

  const Union* root_;
  std::shared_ptr<const Level> level_;
  Place place_ = Place::value;
  size_t space_ = 0;  // columns of white space that may still follow a line break; see take_space()
  bool spaced_ = false;
  std::optional<TextReadings> text_;
  Union word_shapes_;
  std::string word_;
  CharReader key_reader_{true};
  std::u32string key_;
};

}  // namespace hearth::chat
