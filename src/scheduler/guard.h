// Turns running out of memory or of threads into an error. Safe from any thread.
#pragma once

#include <new>
#include <system_error>

#include "base/log.h"
#include "base/result.h"

namespace hearth::scheduler {

// Runs work that copies a conversation's tokens or text, and so can be the one to find memory used up. Saved state is
// named by its tokens and checked when it is read, so work that stops halfway can cost a hit but not give a wrong one.
template <class Work>
Result<> guard(const Work& work) {
  try {
    work();
    return {};
  } catch (const std::bad_alloc&) {
    return fail("the server ran out of memory");
  } catch (const std::system_error& error) {
    return fail("the server could not start a thread: {}", error.what());
  }
}

// For work that no request waits for.
template <class Work>
void attempt(std::string_view what, const Work& work) {
  if (const auto done = guard(work); !done) log::warn("cannot {}: {}", what, done.error().message);
}

}  // namespace hearth::scheduler
