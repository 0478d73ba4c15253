// Expected failures as values. Plain values, for any thread.
#pragma once

#include <fmt/format.h>

#include <string>
#include <system_error>
#include <tl/expected.hpp>
#include <utility>

namespace hearth {

// An expected failure. The message is one line that a user can act on.
struct Error {
  std::string message;
  std::error_code code;  // where a call to the system failed
};

template <class T = void, class E = Error>
using Result = tl::expected<T, E>;

template <class... Args>
tl::unexpected<Error> fail(fmt::format_string<Args...> format, Args&&... args) {
  return tl::unexpected(Error{fmt::format(format, std::forward<Args>(args)...)});
}

}  // namespace hearth

// Returns the error of a failed Result from the calling function.
#define HEARTH_TRY(result)                                                        \
  do {                                                                            \
    if (auto&& tried_ = (result); !tried_) return tl::unexpected(tried_.error()); \
  } while (false)
