// Keeps a call in the syntax of xml_tags.h well formed as it is sampled. For one thread at a time.
#pragma once

#include "chat/calls/tool_rules.h"
#include "chat/schema/json_matcher.h"

namespace hearth::chat {

// It begins after <tool_call>. Nothing is refused inside a free text, since a file may hold any tag; a slip there is
// for the parser to repair. The rules must outlive it.
class XmlCallMatcher final : public Matcher {
 public:
  explicit XmlCallMatcher(ToolRules& tools) : tools_(&tools) {}

  std::unique_ptr<Matcher> clone() const override { return std::make_unique<XmlCallMatcher>(*this); }
  bool take(char byte) override;
  bool take_marker(std::string_view marker) override;
  bool may_end() const override;
  bool done() const override { return place_ == Place::done && fixed_.empty(); }

 private:
  enum class Place { name, tag, key, free_value, typed_value, done };

  bool then(std::string_view fixed, Place place);
  bool take_name(char byte);
  bool take_tag(char byte);
  bool take_key(char byte);
  bool take_free(char byte);
  bool take_typed(char byte);
  void begin_value();
  bool may_add_key() const { return object_ == nullptr || keys_.may_add_any(*object_); }
  bool is_python_word(bool whole) const;

  ToolRules* tools_;
  std::string_view fixed_ = "\n<function=";  // must come before the place
  Place place_ = Place::name;
  std::string word_;  // the name or tag so far, or the start of a value or of its line

  const Shape* object_ = nullptr;  // null where the schema does not give the parameters
  bool binding_ = false;
  WrittenKeys keys_;
  CharReader key_reader_{false};
  std::u32string key_;

  // In a free value.
  size_t quoted_ = 0;  // parameter tags that the value has opened itself
  bool after_closer_ = false;
  // In a typed one, each way in which it can still be read.
  const Union* value_ = nullptr;
  std::optional<JsonMatcher> json_;
  std::optional<TextReadings> text_;
  size_t closer_ = 0;  // bytes of the closing tag, with the line break before it
};

}  // namespace hearth::chat
