#include "chat/format/markup.h"

namespace hearth::chat {

Markup& Markup::trusted(std::string_view text) {
  trusted_.push_back({text_.size(), text_.size() + text.size()});
  return untrusted(text);
}

Markup& Markup::untrusted(std::string_view text) {
  text_ += text;
  return *this;
}

Hash Markup::hash() const { return Hasher().add(text_).update(std::as_bytes(std::span(trusted_))).digest(); }

Tokens Markup::encode(const engine::Vocabulary& vocabulary) const {
  const std::string_view text = text_;
  Tokens tokens;
  size_t start = 0;
  for (const Range& range : trusted_) {
    for (size_t at = range.begin; at < range.end;) {
      const size_t length = vocabulary.marker_at(text.substr(at, range.end - at));
      if (length == 0) {
        ++at;
        continue;
      }
      vocabulary.encode(text.substr(start, at - start), tokens);
      tokens.push_back(*vocabulary.marker(text.substr(at, length)));
      start = at += length;
    }
  }
  vocabulary.encode(text.substr(start), tokens);
  return tokens;
}

}  // namespace hearth::chat
