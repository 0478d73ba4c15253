// Prompt text that knows which parts the format wrote. Only in those is a marker a control token. Plain values, for any
// thread.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/state.h"
#include "engine/vocabulary.h"

namespace hearth::chat {

// The tokens of a request's images, by their references.
using ImageTokens = std::map<std::string, Tokens, std::less<>>;

class Markup {
 public:
  Markup& trusted(std::string_view text);
  Markup& untrusted(std::string_view text);

  // Says that it follows other text with no marker between, so that a tokeniser puts no space before it.
  Markup& continue_text();

  std::span<const Range> trusted_parts() const { return trusted_; }
  const std::string& text() const { return text_; }
  // Differs for equal text that is trusted in other places, or that has other images.
  Hash hash(const ImageTokens& images = {}) const;
  // Where no untrusted part holds a marker, these are the tokens of the whole text.
  Tokens encode(const engine::Vocabulary& vocabulary, const ImageTokens& images = {}) const;

 private:
  std::string text_;
  std::vector<Range> trusted_;
  bool continues_ = false;
};

}  // namespace hearth::chat
