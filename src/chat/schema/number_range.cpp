#include "chat/schema/number_range.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

namespace hearth::chat {
namespace {

bool skip_char(std::string_view& text, std::string_view any_of) {
  if (text.empty() || any_of.find(text[0]) == std::string_view::npos) return false;
  text.remove_prefix(1);
  return true;
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

Likeness check_exponent(std::string_view text) {
  if (!skip_char(text, "eE")) return Likeness::none;
  skip_char(text, "+-");
  const size_t digits = take_digits(text).size();
  return !text.empty() || digits > 2 ? Likeness::none : digits == 0 ? Likeness::start : Likeness::whole;
}

}  // namespace

// Of `sign` times the number. It goes by the shortest decimal that reads back as the number, so that 0.1 is at least
// 0.1.
NumberRange::Fixed NumberRange::round_up(const Json& number, int sign) {
  if (std::abs(number.get<double>()) >= 1e20) return number.get<double>() * sign > 0 ? kBeyond : -kBeyond;
  const std::string spelled = number.dump();
  std::string_view text = spelled;
  if (skip_char(text, "-")) sign = -sign;
  std::string digits(take_digits(text));
  int kept = static_cast<int>(digits.size() + kFractionDigits);
  if (skip_char(text, ".")) digits += take_digits(text);
  if (skip_char(text, "eE")) kept += std::stoi(std::string(text));
  Fixed size = 0;
  for (int i = 0; i < kept; ++i) size = size * 10 + (i < std::ssize(digits) ? digits[i] - '0' : 0);
  const bool cut = digits.find_first_not_of('0', std::max(kept, 0)) != std::string::npos;
  return sign < 0 ? -size : size + (cut ? 1 : 0);
}

bool NumberRange::narrow(const Json& bound, bool exclusive, int sign) {
  if (!bound.is_number()) return false;
  Fixed least = round_up(bound, sign);
  if (exclusive) {
    // A reader rounds to a double, so a number just past the bound would be read as the bound.
    least = std::max(least + 1, round_up(std::nextafter(bound.get<double>(), sign * INFINITY), sign));
  }
  if (least >= kBeyond) return false;
  if (sign > 0) low_ = std::max(low_, least);
  if (sign < 0) high_ = std::min(high_, -least);
  return narrowed_ = true;
}

bool NumberRange::multiple_of(const Json& factor) {
  constexpr int64_t kLargest = 1'000'000'000;
  const double value = factor.is_number() ? factor.get<double>() : 0;
  const auto present = static_cast<int64_t>(step_ / kOne);
  if (value < 1 || value > kLargest || value != std::trunc(value) || present > kLargest) return false;
  step_ = kOne * std::lcm(std::max<int64_t>(present, 1), static_cast<int64_t>(value));
  return narrowed_ = true;
}

bool NumberRange::holds(const Json& number) const {
  const Fixed value = std::clamp(round_up(number, 1), 1 - kBeyond, kBeyond - 1);
  return meets(value, value);
}

bool NumberRange::meets(Fixed first, Fixed last) const {
  first = std::max(first, low_);
  return first + (step_ - first % step_) % step_ <= std::min(last, high_);
}

Likeness NumberRange::check(std::string_view text) const {
  const bool negative = skip_char(text, "-");
  const std::string_view whole = take_digits(text);
  const bool point = !whole.empty() && skip_char(text, ".");
  const std::string_view fraction = take_digits(text);
  const bool ends_in_digit = !(point ? fraction : whole).empty();
  if (whole.size() > kWholeDigits || fraction.size() > kFractionDigits || (whole.size() > 1 && whole[0] == '0') ||
      (point && step_ > 1)) {
    return Likeness::none;
  }
  if (!text.empty()) return narrowed_ || !ends_in_digit ? Likeness::none : check_exponent(text);

  // Whether a number of this sign, from `size` up to but not `size + width`, is in the range. There is no minus zero.
  const auto reaches = [&](Fixed size, Fixed width) {
    return negative ? meets(1 - size - width, -std::max<Fixed>(size, 1)) : meets(size, size + width - 1);
  };
  if (whole.empty()) return reaches(0, kBeyond) ? Likeness::start : Likeness::none;
  Fixed size = 0;
  Fixed width = kOne;
  for (const char digit : whole) size = size * 10 + (digit - '0') * kOne;
  for (const char digit : fraction) size += (digit - '0') * (width /= 10);
  if (ends_in_digit && reaches(size, 1)) return Likeness::whole;
  const size_t more_digits = point || size == 0 ? 0 : kWholeDigits - whole.size();
  for (size_t added = 0; !reaches(size, width); ++added, size *= 10, width *= 10) {
    if (added == more_digits) return Likeness::none;
  }
  return Likeness::start;
}

}  // namespace hearth::chat
