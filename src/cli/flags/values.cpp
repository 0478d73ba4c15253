#include "cli/flags/values.h"

#include <fmt/ranges.h>
#include <strings.h>

#include <charconv>
#include <cstdlib>

#include "base/text.h"

namespace hearth::cli {

Result<int64_t> parse_whole(const std::string& text, int64_t least, int64_t most) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && *end == '\0' && value >= least && value <= most) return value;
  return fail("'{}' is not a whole number from {} to {}", text, least, most);
}

Result<double> parse_real(const std::string& text, double least, double most) {
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  if (!text.empty() && *end == '\0' && value >= least && value <= most) return value;
  return fail("'{}' is not a number from {} to {}", text, least, most);
}

Result<bool> parse_switch(const std::string& text) {
  const auto index = parse_choice(text, {"1", "0", "true", "false", "yes", "no", "on", "off"});
  return index.map([](size_t at) { return at % 2 == 0; });
}

Result<size_t> parse_choice(const std::string& text, const std::vector<std::string>& names) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (strcasecmp(text.c_str(), names[i].c_str()) == 0) return i;
  }
  return fail("'{}' is not one of {}", text, fmt::join(names, ", "));
}

Value toggle(bool& target, bool when_given) {
  const auto parse = [=](const std::string& text) {
    return parse_switch(text).map([=](bool on) { return on == when_given; });
  };
  return parsed(target, "", parse).showing("");
}

Value words(std::vector<std::string>& target, std::string type) {
  const auto add = [&target](const std::string& text) -> Result<> {
    if (!trim(text).empty()) target.emplace_back(trim(text));
    return {};
  };
  return {.type = std::move(type), .set = add, .several = true};
}

std::string braced(const std::vector<std::string>& names) { return fmt::format("{{{}}}", fmt::join(names, ",")); }

}  // namespace hearth::cli
