#include <set>

#include "scheduler/client.h"

namespace hearth::test {
namespace {

using Queue = Client;

TEST_F(Queue, NoMoreRunThanAreAllowedAndAllStayExact) {
  options.most_running = 2;
  std::vector<Pending> all;
  all.reserve(5);
  for (unsigned i = 0; i < 5; ++i) all.push_back(send({{Role::user, prose(i, 20)}}, 200));
  size_t most = 0;
  for (Pending& pending : all) {
    pending.read([&](const Answer&) { return (most = std::max(most, service->stats().running)) == SIZE_MAX; });
  }
  EXPECT_EQ(most, 2U);
  for (const Pending& pending : all) EXPECT_LT(error_of(pending.answer), kTolerance);
}

TEST_F(Queue, AReplyGoesOnThroughALongPrefillWhoseProgressShows) {
  options.chunk_tokens = 64;
  Pending reply = send({{Role::user, "hello"}}, 5000);
  reply.read([](const Answer& answer) { return !answer.deltas.empty(); });
  Pending prompt = send({{Role::user, prose(1, 6000)}}, 1);
  std::set<size_t> lengths;
  prompt.read([&](const Answer&) {
    const std::vector<explain::RequestReport> running = service->activity().running;
    if (running.size() == 2 && running[1].prefilled > 0 && running[1].seconds_left > 0) {
      lengths.insert(running[0].usage.completion_tokens);
    }
    return false;
  });
  reply.cancel();
  EXPECT_GT(lengths.size(), 5U);
}

TEST_F(Queue, EveryTitleOvertakesARequestThatWaitsForRoom) {
  Pending running = send({{Role::user, prose(1, 3000)}}, 13000);
  running.read([](const Answer& answer) { return !answer.deltas.empty(); });
  Pending waiting = send({{Role::user, prose(2, 13500)}}, 1);
  for (unsigned i = 0; i < 20; ++i) ask({{Role::user, prose(3 + i, 10)}}, 1);
  const std::vector<explain::RequestReport> requests = service->activity().running;
  ASSERT_EQ(requests.size(), 2U);
  EXPECT_EQ(requests[1].phase, "waiting");
  waiting.cancel();
  running.cancel();
}

TEST_F(Queue, AStorageOutlivesOneServiceAndKeepsTheNextWarm) {
  const auto storage = std::make_shared<service::Storage>(options);
  service = must(service::Service::open(options, storage));
  std::vector<Message> history = {{Role::user, prose(1, 300)}};
  history.insert(history.end(), {ask(history, 100).message(), {Role::user, "And then?"}});
  service.reset();
  EXPECT_TRUE(storage->store().owned());
  service = must(service::Service::open(options, storage));
  EXPECT_LE(cost_of(history), 48U);
}

TEST_F(Queue, AForecastRunsNothingAndAWarmedPromptHits) {
  restart();
  scheduler::Request request{.conversation = {{{Role::user, prose(1, 300)}}, {}, false}, .prefill_only = true};
  EXPECT_EQ(service->forecast(request).value().cached_tokens, 0U);
  EXPECT_EQ(service->stats().computed_tokens, 0U);

  const Answer warmed = Pending{service->submit(request).value()}.read().answer;
  EXPECT_EQ(warmed.finished->usage.completion_tokens, 0U);
  const explain::Forecast forecast = service->forecast(request).value();
  EXPECT_GT(forecast.cached_tokens, 300U);
  EXPECT_EQ(cost_of(request.conversation.messages), forecast.prompt_tokens - forecast.cached_tokens);
}

TEST_F(Queue, ClearingSparesARunningRequestAndNothingElse) {
  const std::vector<Message> old = {{Role::user, prose(1, 300)}};
  ask(old);
  restart();
  ask(old);
  Pending running = send({{Role::user, prose(2, 300)}}, 600);
  running.read([](const Answer& answer) { return !answer.deltas.empty(); });
  must(service->clear_cache());
  EXPECT_LT(error_of(running.read().answer), kTolerance);
  EXPECT_LT(ask(old).cached(), 10U);
}

}  // namespace
}  // namespace hearth::test
