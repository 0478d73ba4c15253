#include "api/refusal_log.h"

#include "base/log.h"

namespace hearth::api {

void RefusalLog::note(std::string_view method, std::string_view path, const HttpResponse& response) {
  if (!response.refused_field) return;
  if (rate_.take("", age_.seconds()) > 0) {
    if (unlogged_++ == 0)
      log::info("over {} requests were refused in a minute, so some are only counted", kLinesAMinute);
    return;
  }
  constexpr size_t kLongest = 120;
  // Both are the client's, so they are quoted, and cannot begin a line of their own.
  std::string line = fmt::format("refused status={} route={:?}", response.status,
                                 fmt::format("{} {}", method, path).substr(0, kLongest));
  if (!response.refused_field->empty()) line += fmt::format(" field={:?}", response.refused_field->substr(0, kLongest));
  if (const size_t count = unlogged_.exchange(0)) line += fmt::format(" unlogged_before={}", count);
  log::write(log::Level::info, line);
}

}  // namespace hearth::api
