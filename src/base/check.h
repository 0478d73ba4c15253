// The assertion for broken invariants. Safe from any thread.
#pragma once

#include <cstdio>
#include <cstdlib>

namespace hearth {

[[noreturn]] inline void check_failed(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "hearth: broken invariant at %s:%d: %s\n", file, line, condition);
  std::abort();
}

}  // namespace hearth

// An invariant, checked in every build. Failures that input or the machine can cause are a Result instead.
#define HEARTH_CHECK(condition) ((condition) ? void() : ::hearth::check_failed(#condition, __FILE__, __LINE__))
