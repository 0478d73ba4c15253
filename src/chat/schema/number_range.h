// What a number of a schema may be. Plain values, for any thread.
#pragma once

#include <cstdint>
#include <string_view>

#include "chat/json_text.h"

namespace hearth::chat {

// How far a text is from one that is wanted.
enum class Likeness { none, start, whole };

// Numbers of up to 20 digits before the point and 17 after it, so that a model cannot stall in one. Only a range that
// has never been narrowed allows an exponent.
class NumberRange {
 public:
  // These return false, and change nothing, for a bound that they cannot hold.
  bool at_least(const Json& bound, bool exclusive) { return narrow(bound, exclusive, 1); }
  bool at_most(const Json& bound, bool exclusive) { return narrow(bound, exclusive, -1); }
  // Only whole numbers, written without a point. The factor must be a whole number.
  bool multiple_of(const Json& factor);

  bool possible() const { return meets(low_, high_); }
  bool holds(const Json& number) const;
  // `start`: it is not in the range, and more digits can make it so.
  Likeness check(std::string_view text) const;

 private:
  // In units of the last digit.
  using Fixed = __int128;
  static constexpr size_t kWholeDigits = 20;
  static constexpr size_t kFractionDigits = 17;
  static constexpr Fixed kOne = 100'000'000'000'000'000;
  static constexpr Fixed kBeyond = kOne * kOne * 1000;

  static Fixed round_up(const Json& number, int sign);
  bool narrow(const Json& bound, bool exclusive, int sign);
  bool meets(Fixed first, Fixed last) const;

  Fixed low_ = 1 - kBeyond;
  Fixed high_ = kBeyond - 1;
  Fixed step_ = 1;
  bool narrowed_ = false;
};

}  // namespace hearth::chat
