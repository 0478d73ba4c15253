// Linked into every program of a sanitized build, since some tests start theirs with an empty environment.
#include <cstdlib>

// NOLINTBEGIN(bugprone-reserved-identifier)

// libomp keeps a few blocks for each thread that has led a team, until the process ends.
extern "C" const char* __lsan_default_suppressions() { return "leak:___kmp_allocate_align"; }
extern "C" const char* __lsan_default_options() { return HEARTH_SYMBOLIZER ":print_suppressions=0"; }
extern "C" const char* __asan_default_options() { return HEARTH_SYMBOLIZER; }
extern "C" const char* __ubsan_default_options() { return HEARTH_SYMBOLIZER ":print_stacktrace=1"; }
// The atomics of libllama and libomp are not instrumented, so their ordinary calls would look like races.
extern "C" const char* __tsan_default_options() { return HEARTH_SYMBOLIZER ":ignore_noninstrumented_modules=1"; }

// NOLINTEND(bugprone-reserved-identifier)

// Archer looks for that option in the environment alone, and warns on standard error if it is not there.
[[gnu::constructor]] static void tell_archer() { setenv("TSAN_OPTIONS", __tsan_default_options(), 0); }
