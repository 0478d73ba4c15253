// Characters that arrive a byte at a time. Plain values, for any thread.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hearth::chat {

inline constexpr char32_t kLastCharacter = 0x10FFFF;

// Both ends are in it.
struct CharRange {
  char32_t first = 0;
  char32_t last = 0;

  auto operator<=>(const CharRange&) const = default;
};

inline constexpr CharRange kSurrogates = {0xD800, 0xDFFF};

// Decodes UTF-8, and with `json` the escapes of a JSON string too. A surrogate is refused in any spelling.
class CharReader {
 public:
  explicit CharReader(bool json) : json_(json) {}

  // The characters that the bytes so far can still become. Nothing if the byte cannot come here.
  std::optional<CharRange> take(unsigned char byte);
  // Whether the last byte ended a character, which is then the whole of its range.
  bool between() const { return part_ == Part::none; }

 private:
  enum class Part { none, utf8, escape, hex };

  std::optional<CharRange> begin(unsigned char byte);
  std::optional<CharRange> take_escape(unsigned char byte);
  std::optional<CharRange> add_bits(char32_t bits, int width);

  bool json_;
  Part part_ = Part::none;
  char32_t value_ = 0;
  int missing_ = 0;     // bits
  char32_t least_ = 0;  // anything below has a shorter spelling
};

// Of valid UTF-8.
std::u32string characters_of(std::string_view text);

}  // namespace hearth::chat
