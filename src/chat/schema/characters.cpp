#include "chat/schema/characters.h"

#include <algorithm>
#include <bit>

namespace hearth::chat {

std::optional<CharRange> CharReader::take(unsigned char byte) {
  if (part_ == Part::none) return begin(byte);
  if (part_ == Part::escape) return take_escape(byte);
  if (part_ == Part::utf8) return (byte & 0xC0) == 0x80 ? add_bits(byte & 0x3F, 6) : std::nullopt;
  const size_t digit = std::string_view("0123456789abcdefABCDEF").find(static_cast<char>(byte));
  return digit == std::string_view::npos ? std::nullopt : add_bits(digit < 16 ? digit : digit - 6, 4);
}

std::optional<CharRange> CharReader::begin(unsigned char byte) {
  if (json_ && (byte < ' ' || byte == '"')) return std::nullopt;
  if (json_ && byte == '\\') {
    part_ = Part::escape;
    return CharRange{0, 0xFFFF};
  }
  const int length = std::countl_one(byte);
  if (length == 0) return CharRange{byte, byte};
  if (length == 1 || length > 4) return std::nullopt;
  part_ = Part::utf8;
  value_ = 0;
  least_ = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000;
  missing_ = 7 - length + 6 * (length - 1);
  return add_bits(byte & (0x7F >> length), 7 - length);
}

std::optional<CharRange> CharReader::take_escape(unsigned char byte) {
  if (byte == 'u') {
    part_ = Part::hex;
    value_ = least_ = 0;
    missing_ = 16;
    return CharRange{0, 0xFFFF};
  }
  const size_t named = std::string_view("\"\\/bfnrt").find(static_cast<char>(byte));
  if (named == std::string_view::npos) return std::nullopt;
  part_ = Part::none;
  const char32_t meant = U"\"\\/\b\f\n\r\t"[named];
  return CharRange{meant, meant};
}

std::optional<CharRange> CharReader::add_bits(char32_t bits, int width) {
  value_ = value_ << width | bits;
  missing_ -= width;
  if (missing_ == 0) part_ = Part::none;
  const CharRange range{std::max<char32_t>(value_ << missing_, least_),
                        std::min<char32_t>(((value_ + 1) << missing_) - 1, kLastCharacter)};
  const bool surrogate = range.first >= kSurrogates.first && range.last <= kSurrogates.last;
  return range.first > range.last || surrogate ? std::nullopt : std::optional(range);
}

std::u32string characters_of(std::string_view text) {
  std::u32string characters;
  CharReader reader(false);
  for (const char byte : text) {
    if (const auto range = reader.take(byte); range && reader.between()) characters += range->first;
  }
  return characters;
}

}  // namespace hearth::chat
