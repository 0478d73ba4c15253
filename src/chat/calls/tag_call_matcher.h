// Keeps one call in CallStyle::tags well formed as it is sampled. For one thread at a time.
#pragma once

#include "chat/calls/call_syntax.h"
#include "chat/calls/tool_rules.h"
#include "chat/schema/json_matcher.h"

namespace hearth::chat {

// It begins at the name, and ends with `after_arguments`. Nothing is refused inside a free text, since a file may hold
// any tag. The syntax and the rules must outlive it.
class TagCallMatcher final : public Matcher {
 public:
  TagCallMatcher(const CallSyntax& syntax, ToolRules& tools) : syntax_(&syntax), tools_(&tools) {}

  std::unique_ptr<Matcher> clone() const override { return std::make_unique<TagCallMatcher>(*this); }
  bool take(char byte) override;
  bool take_marker(std::string_view marker) override;
  bool may_end() const override;
  bool done() const override { return place_ == Place::done; }

 private:
  enum class Place { name, tag, key, opener, free_value, typed_value, done };

  bool then(std::string_view fixed, Place place);
  bool take_name(char byte);
  bool take_tag(char byte);
  bool take_key(char byte);
  bool take_opener(char byte);
  bool take_free(char byte);
  bool take_typed(char byte);
  bool may_add_key() const { return object_ == nullptr || keys_.may_add_any(*object_); }

  const CallSyntax* syntax_;
  ToolRules* tools_;
  std::string_view fixed_;  // must come before the place
  Place place_ = Place::name;
  std::string word_;  // the name or tag so far, or the end of a free value

  const Shape* object_ = nullptr;  // null where the schema does not give the parameters
  bool binding_ = false;
  WrittenKeys keys_;
  CharReader key_reader_{false};
  std::u32string key_;
  const Union* value_ = nullptr;

  // In a free value.
  size_t quoted_ = 0;      // keys that it has opened itself
  std::string since_end_;  // from a closing tag that may have ended it
  // In a typed one, each way in which it can still be read.
  std::optional<JsonMatcher> json_;
  std::optional<TextReadings> text_;
  size_t closer_ = 0;  // bytes of the closing tag
};

}  // namespace hearth::chat
