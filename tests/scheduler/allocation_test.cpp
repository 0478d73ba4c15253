// A program of its own, since it replaces operator new, for libllama too.
#include <gmock/gmock.h>

#include <thread>

#include "scheduler/client.h"

namespace {

// State, tokens and text come in larger blocks. A machine that cannot give less than this ends the process.
constexpr size_t kLarge = 8192;

const std::thread::id kTestThread = std::this_thread::get_id();
std::atomic<int64_t> until_failure = -1;  // large allocations on the service's threads
std::atomic<bool> all_fail = false;

void* allocate(size_t size, size_t alignment) {
  if (size >= kLarge && std::this_thread::get_id() != kTestThread && (until_failure-- == 0 || all_fail)) {
    throw std::bad_alloc();
  }
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, size) != 0) throw std::bad_alloc();
  return memory;
}

}  // namespace

void* operator new(size_t size) { return allocate(size, alignof(std::max_align_t)); }
void* operator new(size_t size, std::align_val_t alignment) { return allocate(size, static_cast<size_t>(alignment)); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/, std::align_val_t /*alignment*/) noexcept { std::free(memory); }

namespace hearth::test {
namespace {

class Allocation : public Client {
 protected:
  Allocation() {
    log::set_level(log::Level::error);
    options.context = 4096;
    options.threads = 2;
    ask(history, 1);
  }

  ~Allocation() override {
    until_failure = -1;
    all_fail = false;
  }

  std::vector<Message> question(unsigned seed) const { return {history[0], {Role::user, prose(seed, 40)}}; }

  const std::vector<Message> history = {{Role::system, prose(1, 2100)}, {Role::user, "hello"}};
};

// Each request restores from the disk, prefills, replies and is saved.
TEST_F(Allocation, EachThatFailsInTurnCostsOneRequestAtMost) {
  size_t failed = 0;
  int64_t nth = 0;
  for (bool reached = true; reached; ++nth) {
    SCOPED_TRACE(nth);
    restart();
    until_failure = nth;
    const Answer struck = send(question(10 + nth), 3).read().answer;
    reached = until_failure.exchange(-1) < 0;
    failed += struck.finished->broken() ? 1 : 0;
    if (struck.finished->broken()) {
      EXPECT_THAT(struck.finished->detail, testing::ContainsRegex("memory|alloc"));
    }
    const Answer next = ask(question(10 + nth), 3);
    ASSERT_LT(std::max(error_of(struck), error_of(next)), kTolerance);
  }
  fmt::print("of {} failed allocations, {} failed their request\n", nth - 1, failed);
  EXPECT_GT(failed, 0U);
  EXPECT_LT(failed, nth - 1U);
}

TEST_F(Allocation, WhileThereIsNoMemoryRequestsFailAndAfterwardsTheyAreWarm) {
  all_fail = true;
  for (unsigned seed = 2; seed < 5; ++seed) {
    EXPECT_EQ(send(question(seed)).read().answer.finished->ending, scheduler::Ending::failed);
  }
  all_fail = false;
  EXPECT_LE(cost_of(history), 32U);
}

}  // namespace
}  // namespace hearth::test
