#pragma once

#include <new>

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
  }
}

}  // namespace hearth::scheduler
