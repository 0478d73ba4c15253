#include "base/log.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <mutex>

namespace hearth::log {
namespace {

std::mutex opening_mutex;
std::string opening_line;

spdlog::logger& logger() {
  static const auto instance = [] {
    auto made = spdlog::stderr_color_mt("hearth");
    made->set_pattern("%H:%M:%S %^%-7l%$ %v");
    return made;
  }();
  return *instance;
}

spdlog::level::level_enum to_spdlog(Level level) {
  constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                                   spdlog::level::err};
  return kLevels[static_cast<int>(level)];
}

}  // namespace

void set_level(Level level) { logger().set_level(to_spdlog(level)); }

void open_with(std::string line) {
  const std::lock_guard lock(opening_mutex);
  opening_line = std::move(line);
}

void write(Level level, std::string_view line) {
  if (!logger().should_log(to_spdlog(level))) return;
  const std::lock_guard lock(opening_mutex);
  if (!opening_line.empty()) logger().info(std::exchange(opening_line, {}));
  logger().log(to_spdlog(level), line);
}

}  // namespace hearth::log
