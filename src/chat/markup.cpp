#include "chat/markup.h"

namespace hearth::chat {
namespace {

// Calls `visit` with the offset of each reference to one of the images, and with its entry.
template <class Visit>
void for_each_image(std::string_view text, const ImageTokens& images, Visit visit) {
  if (images.empty()) return;
  const std::string_view sample = images.begin()->first;
  const std::string_view start = sample.substr(0, sample.find(' '));
  for (size_t at = text.find(start); at != std::string_view::npos; at = text.find(start, at + 1)) {
    if (const auto image = images.find(text.substr(at, sample.size())); image != images.end()) visit(at, *image);
  }
}

void encode_text(std::string_view text, const engine::Vocabulary& vocabulary, const ImageTokens& images, bool continues,
                 Tokens& out) {
  size_t start = 0;
  for_each_image(text, images, [&](size_t at, const auto& image) {
    vocabulary.encode(text.substr(start, at - start), out, continues && start == 0);
    if (out.size() <= engine::kMostTokens) append(out, image.second);
    start = at + image.first.size();
  });
  vocabulary.encode(text.substr(start), out, continues && start == 0);
}

}  // namespace

Markup& Markup::trusted(std::string_view text) {
  trusted_.push_back({text_.size(), text_.size() + text.size()});
  return untrusted(text);
}

Markup& Markup::untrusted(std::string_view text) {
  text_ += text;
  return *this;
}

Markup& Markup::continue_text() {
  continues_ = true;
  return *this;
}

Hash Markup::hash(const ImageTokens& images) const {
  Hasher hasher;
  hasher.add(text_).update(std::as_bytes(std::span(trusted_)));
  for_each_image(text_, images,
                 [&](size_t at, const auto& image) { hasher.add(at).update(std::as_bytes(std::span(image.second))); });
  return hasher.digest();
}

Tokens Markup::encode(const engine::Vocabulary& vocabulary, const ImageTokens& images) const {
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
      encode_text(text.substr(start, at - start), vocabulary, images, continues_ && start == 0, tokens);
      tokens.push_back(*vocabulary.marker(text.substr(at, length)));
      start = at += length;
    }
  }
  encode_text(text.substr(start), vocabulary, images, continues_ && start == 0, tokens);
  return tokens;
}

}  // namespace hearth::chat
