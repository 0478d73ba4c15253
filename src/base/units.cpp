#include "base/units.h"

#include <cctype>
#include <cmath>
#include <cstdlib>

#include "base/text.h"

namespace hearth {
namespace {

constexpr std::string_view kPrefixes = "KMGT";

}  // namespace

Result<uint64_t> parse_size(std::string_view text) {
  const auto bad = [&] { return fail("'{}' is not a size; give bytes, or a number with K, M, G or T", text); };
  const std::string number(text.substr(0, text.find_first_not_of("0123456789.")));
  char* end = nullptr;
  double bytes = std::strtod(number.c_str(), &end);
  if (number.empty() || *end != '\0') return bad();

  std::string unit = upper_case(text.substr(number.size()));
  std::erase(unit, ' ');
  if (!unit.empty() && unit != "B") {
    const size_t power = kPrefixes.find(unit[0]);
    const std::string rest = unit.substr(1);
    if (power == std::string_view::npos || (!rest.empty() && rest != "B" && rest != "IB")) return bad();
    bytes = std::ldexp(bytes, 10 * static_cast<int>(power + 1));
  }
  if (bytes >= 0x1p62) return fail("the size '{}' is too large", text);
  return static_cast<uint64_t>(bytes);
}

std::string format_size(uint64_t bytes) {
  if (bytes < kKiB) return fmt::format("{} B", bytes);
  double value = static_cast<double>(bytes) / kKiB;
  size_t power = 0;
  for (; value >= 1024 && power + 1 < kPrefixes.size(); ++power) value /= 1024;
  return fmt::format("{:.1f} {}iB", value, kPrefixes[power]);
}

}  // namespace hearth
