#include "chat/format/date.h"

#include <fmt/chrono.h>

#include <ctime>

namespace hearth::chat {
namespace {

// gpt-oss's template has these very words.
constexpr std::string_view kTodayIs = "Current date: ";

}  // namespace

Message todays_date() {
  const std::time_t now = unix_now();
  std::tm today{};
  localtime_r(&now, &today);
  return {.role = Role::system, .content = fmt::format("{}{:%F}", kTodayIs, today), .place = "system"};
}

std::optional<UnixTime> date_in(const Message& message) {
  std::tm date{};
  if (message.role != Role::system || !message.content.starts_with(kTodayIs)) return std::nullopt;
  const char* end = strptime(message.content.c_str() + kTodayIs.size(), "%Y-%m-%d", &date);
  return end != nullptr && *end == '\0' ? std::optional<UnixTime>(timegm(&date)) : std::nullopt;
}

}  // namespace hearth::chat
