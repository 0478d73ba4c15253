#include "support/failing_new.h"

#include <cstddef>
#include <cstdlib>
#include <new>
#include <thread>

namespace hearth::test {

std::atomic<int64_t> until_failure = -1;
std::atomic<bool> all_fail = false;

namespace {

// State, tokens and text come in larger blocks. A machine that cannot give less than this ends the process.
constexpr size_t kLarge = 8192;

const std::thread::id kTestThread = std::this_thread::get_id();

struct Countdown {
  int64_t left = 0;
  bool and_after = false;
};
thread_local Countdown* own_countdown = nullptr;

bool fails(size_t size) {
  if (own_countdown != nullptr) {
    const int64_t left = own_countdown->left--;
    return left == 0 || (left < 0 && own_countdown->and_after);
  }
  return size >= kLarge && std::this_thread::get_id() != kTestThread && (until_failure-- == 0 || all_fail);
}

void* allocate(size_t size, size_t alignment) {
  void* memory = nullptr;
  if (!fails(size) && posix_memalign(&memory, alignment, size) == 0) return memory;
  // As the standard operator does.
  if (const std::new_handler handler = std::get_new_handler()) handler();
  throw std::bad_alloc();
}

}  // namespace

bool with_failing_allocation(int64_t nth, bool and_after, const std::function<void()>& work) {
  Countdown countdown{nth, and_after};
  own_countdown = &countdown;
  bool threw = false;
  try {
    work();
  } catch (const std::bad_alloc&) {
    threw = true;
  }
  own_countdown = nullptr;
  return threw || countdown.left < 0;
}

}  // namespace hearth::test

using hearth::test::allocate;

void* operator new(size_t size) { return allocate(size, alignof(std::max_align_t)); }
void* operator new(size_t size, std::align_val_t alignment) { return allocate(size, static_cast<size_t>(alignment)); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
