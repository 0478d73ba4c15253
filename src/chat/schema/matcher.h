// Follows what the model writes through a syntax, a byte at a time. For one thread at a time.
#pragma once

#include <algorithm>
#include <memory>
#include <string_view>

namespace hearth::chat {

// A matcher takes a byte only if the text can still be completed after it. One that has refused is of no more use, so
// a token is tried on a clone.
class Matcher {
 public:
  virtual ~Matcher() = default;

  virtual std::unique_ptr<Matcher> clone() const = 0;
  virtual bool take(char byte) = 0;
  // The text of a control token.
  virtual bool take_marker(std::string_view /*marker*/) { return false; }
  // Whether the reply may end here.
  virtual bool may_end() const = 0;
  // Whether it has no more to say about what follows.
  virtual bool done() const = 0;

  bool take_text(std::string_view text) {
    return std::ranges::all_of(text, [this](char byte) { return take(byte); });
  }
};

}  // namespace hearth::chat
