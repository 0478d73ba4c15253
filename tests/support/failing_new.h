// Replaces operator new for a whole test program, libllama included, so that allocations can be made to fail.
// Link failing_new.cpp. Any thread may set the counters.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace hearth::test {

// These two concern allocations of 8 KiB or more, on every thread but the test's own.
extern std::atomic<int64_t> until_failure;  // how many succeed before one fails; negative for none
extern std::atomic<bool> all_fail;

// Runs `work` with this thread's allocation number `nth` failing, whatever its size, and with `and_after` all later
// ones too. Returns whether any failed.
bool with_failing_allocation(int64_t nth, bool and_after, const std::function<void()>& work);

}  // namespace hearth::test
