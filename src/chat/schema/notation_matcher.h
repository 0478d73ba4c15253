// Keeps a value that is written in another notation to its JSON schema. For one thread at a time.
#pragma once

#include "chat/schema/json_matcher.h"
#include "chat/schema/json_translator.h"

namespace hearth::chat {

// The schema must outlive it.
class NotationMatcher final : public Matcher {
 public:
  NotationMatcher(const Union& root, Notation notation) : translator_(notation), json_(root) {}

  std::unique_ptr<Matcher> clone() const override { return std::make_unique<NotationMatcher>(*this); }
  bool may_end() const override { return done(); }
  bool done() const override { return json_.done(); }

  bool take(char byte) override {
    std::string certain;
    if (done() || !translator_.take(byte, certain) || !json_.take_text(certain)) return false;
    return std::ranges::any_of(translator_.continuations(), [&](const std::string& more) {
      return more.empty() || JsonMatcher(json_).take_text(more);
    });
  }

  bool take_marker(std::string_view marker) override {
    return (translator_.in_string() || marker == kGemmaQuote) && take_text(marker);
  }

 private:
  JsonTranslator translator_;
  JsonMatcher json_;
};

}  // namespace hearth::chat
