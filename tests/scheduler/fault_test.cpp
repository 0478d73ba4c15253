#include <dlfcn.h>
#include <llama.h>

#include "scheduler/client.h"

namespace {

// A batch fails if it has this position, or is the next of several sequences: with a status, or as an allocation does.
std::atomic<llama_pos> fatal_position = -1;
std::atomic<bool> next_shared_fails = false;
std::atomic<bool> throws = false;

}  // namespace

// Stands between the engine and libllama, for this whole program.
int32_t llama_decode(llama_context* ctx, llama_batch batch) {
  static const auto real = reinterpret_cast<decltype(&llama_decode)>(dlsym(RTLD_NEXT, "llama_decode"));
  const bool shared = batch.seq_id[0][0] != batch.seq_id[batch.n_tokens - 1][0];
  const bool fails = std::count(batch.pos, batch.pos + batch.n_tokens, fatal_position.load()) > 0 ||
                     (shared && next_shared_fails.exchange(false));
  // libllama has changed its books by the time that the graph's first node asks.
  if (fails) llama_set_abort_callback(ctx, [](void* /*data*/) { return true; }, nullptr);
  const int32_t status = real(ctx, batch);
  if (fails && throws) throw std::bad_alloc();
  return status;
}

namespace hearth::test {
namespace {

class Fault : public Client, public testing::WithParamInterface<bool> {
 protected:
  Fault() { throws = GetParam(); }
  ~Fault() override { fatal_position = -1; }
};

TEST_P(Fault, InASharedBatchFailsOneRequestAlone) {
  fatal_position = 1100;
  const std::vector<Message> deep = {{Role::user, prose(1, 1000)}};
  ask(deep, 1);
  Pending doomed = send(deep, 300);
  Pending spared = send({{Role::user, "hello"}}, 900);
  EXPECT_EQ(doomed.read().answer.finished->ending, scheduler::Ending::failed);
  EXPECT_EQ(spared.read().answer.finished->ending, scheduler::Ending::length);
  // It was in the batch that failed, and so computed its reply so far again.
  EXPECT_GT(spared.answer.finished->report.prefilled, spared.answer.prompt.size());

  fatal_position = -1;
  EXPECT_LT(error_of(spared.answer), kTolerance);
  EXPECT_LE(cost_of(deep), 32U);
}

// To run the first and the third together, libllama moves the second's recurrent state out from between them.
TEST_P(Fault, InASharedBatchLeavesNoBystanderWithAnothersState) {
  std::vector<std::vector<Message>> chats;
  for (unsigned topic = 0; topic < 3; ++topic) {
    auto& chat = chats.emplace_back(std::vector<Message>{{Role::system, prose(topic, 100)}, {Role::user, "hello"}});
    chat.push_back(ask(chat, 4).message());
    chat.push_back({Role::user, "more"});
  }
  next_shared_fails = true;
  Pending first = send(chats[0], 500);
  Pending third = send(chats[2], 500);
  EXPECT_EQ(first.read().answer.finished->ending, scheduler::Ending::length);
  EXPECT_EQ(third.read().answer.finished->ending, scheduler::Ending::length);
  ASSERT_FALSE(next_shared_fails);
  EXPECT_LE(cost_of(chats[1]), 32U);
}

TEST_P(Fault, InAPrefillLeavesTheCacheExact) {
  fatal_position = 700;
  const std::vector<Message> messages = {{Role::system, prose(1, 500)}, {Role::user, prose(2, 500)}};
  EXPECT_EQ(send(messages).read().answer.finished->ending, scheduler::Ending::failed);
  fatal_position = -1;
  EXPECT_LT(cost_of(messages), 550U);
}

INSTANTIATE_TEST_SUITE_P(ADecode, Fault, testing::Bool(),
                         [](const auto& info) { return info.param ? "throws" : "fails"; });

}  // namespace
}  // namespace hearth::test
