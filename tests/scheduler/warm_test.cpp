#include "scheduler/client.h"

namespace hearth::test {
namespace {

// The most tokens that a warm request may compute a second time.
constexpr size_t kWarm = 32;
// The tokens around a user message, and the generation prompt after it, in the tiny vocabulary.
constexpr size_t kFrame = 20;

// Every case runs on a live server, and again with a restart before the request that is measured.
class Warm : public Client, public testing::WithParamInterface<bool> {
 protected:
  void talk(size_t turns, bool may_end = true) {
    for (size_t i = 0; i < turns; ++i) {
      history.push_back({Role::user, prose(100 + history.size(), 100)});
      history.push_back(ask(history, 60, may_end).message());
    }
  }

  // The tokens computed for `messages` and a new question, beyond those of the question.
  size_t extra_cost(std::vector<Message> messages) {
    if (GetParam()) restart();
    ++questions;
    messages.push_back({Role::user, "Q" + std::to_string(questions) + prose(questions, 50)});
    const size_t cost = cost_of(messages);
    return cost - std::min(cost, 52 + kFrame);
  }

  std::vector<Message> first(size_t count) const { return {history.begin(), history.begin() + count}; }

  std::vector<Message> history = {{Role::system, prose(1, 600)}};
  unsigned questions = 0;
};

TEST_P(Warm, AFollowUp) {
  for (const bool may_end : {true, false}) {
    talk(2, may_end);
    EXPECT_LE(extra_cost(history), kWarm);
  }
}

TEST_P(Warm, AFollowUpWithoutTheReasoning) {
  thinking = true;
  talk(2, false);
  for (Message& message : history) message.reasoning.reset();
  EXPECT_LE(extra_cost(history), kWarm);
}

TEST_P(Warm, ARepeatOrARegeneratedReply) {
  talk(3);
  if (GetParam()) restart();
  EXPECT_LE(cost_of(first(history.size() - 1)), kWarm);
}

TEST_P(Warm, AnEditOfAnyEarlierMessageAndThenTheOriginalAgain) {
  talk(10);
  for (const size_t kept : {11, 3, 19, 1}) EXPECT_LE(extra_cost(first(kept)), kWarm) << kept;
  EXPECT_LE(extra_cost(history), kWarm);
}

TEST_P(Warm, AnEditInAHistoryThatArrivedWhole) {
  for (unsigned i = 0; i < 10; ++i) history.push_back({i % 2 == 0 ? Role::user : Role::assistant, prose(i + 10, 100)});
  ask(history);
  EXPECT_LE(extra_cost(first(5)), kWarm);
}

TEST_P(Warm, ANewConversationWithTheSameToolsOrSystemText) {
  tools = {{"run", prose(2, 500), "{}"}};
  talk(1);
  EXPECT_LE(extra_cost(first(1)), kWarm);
  EXPECT_LE(extra_cost({{Role::system, "Another."}}), kWarm);
}

TEST_P(Warm, AForkInsideAMessageOnceItHasBeenSeen) {
  const std::string document = prose(5, 1500);
  ask({{Role::user, document + " A" + prose(6, 100)}});
  ask({{Role::user, document + " B" + prose(7, 100)}});
  if (GetParam()) restart();
  EXPECT_LE(cost_of({{Role::user, document + " C"}}), kWarm);
}

TEST_P(Warm, AReminderThatLeavesAMessageTwentyToolRoundsBack) {
  talk(1);
  const size_t before = history.size();
  history.push_back({Role::user, "Do it. <reminder>" + prose(3, 50)});
  for (unsigned round = 0; round < 20; ++round) {
    history.push_back(ask(history, 20).message());
    history.push_back({Role::tool, prose(round, 30)});
  }
  if (GetParam()) restart();
  const size_t shared = service->prompt_for({first(before), tools, thinking}).size();
  history[before].content = "Do it.";
  EXPECT_GE(ask(history).cached() + kWarm, shared);
}

TEST_P(Warm, AfterMoreSideRequestsThanThereAreSlots) {
  talk(2);
  for (unsigned i = 0; i < 10; ++i) ask({{Role::system, prose(20 + i, 300)}, {Role::user, "Go."}});
  EXPECT_LE(extra_cost(history), kWarm);
}

TEST_P(Warm, AfterAnInterruptedReplyThatWasDroppedOrKept) {
  talk(1);
  // How many of the deltas that were sent the client lacks.
  for (const size_t behind : {0, 1, 130, 250, 500, 10'000}) {
    history.push_back({Role::user, prose(behind, 300)});
    const Answer cut =
        send(history, 5000).read([](const Answer& so_far) { return so_far.deltas.size() > 700; }).cancel();
    ASSERT_EQ(cut.finished->ending, scheduler::Ending::cancelled);
    const bool kept = behind < cut.deltas.size();
    if (kept) history.push_back(cut.message(cut.deltas.size() - behind));
    EXPECT_LE(extra_cost(history), kept ? 256 : kWarm) << behind;
  }
}

TEST_P(Warm, AfterAReplyThatAStopStringCut) {
  streamed = false;
  history.push_back({Role::user, "Go."});
  const std::string whole = ask(history, 600).message().content;
  stop = {whole.substr(whole.size() - 100, 20)};
  --seed;
  const Answer cut = ask(history, 600);
  ASSERT_EQ(cut.finished->ending, scheduler::Ending::stop_string);
  history.push_back(cut.message());
  EXPECT_LE(extra_cost(history), 256U);
}

TEST_P(Warm, TheRetryOfAnAbandonedPrefillResumes) {
  history.push_back({Role::user, prose(4, 12'000)});
  const Answer cut =
      send(history).read([&](const Answer&) { return service->stats().computed_tokens > 2000; }).cancel();
  const uint64_t computed = service->stats().computed_tokens;
  ASSERT_LT(computed, cut.prompt.size());
  if (GetParam()) restart();
  EXPECT_LE(computed + cost_of(history), cut.prompt.size() + kWarm);
}

INSTANTIATE_TEST_SUITE_P(Stays, Warm, testing::Bool(),
                         [](const auto& info) { return info.param ? "restarted" : "live"; });

TEST_F(Client, AShortRequestOvertakesALongPrefillWhichLosesNothing) {
  Pending slow = send({{Role::user, prose(1, 15'000)}}, 1);
  slow.read([&](const Answer&) { return service->stats().computed_tokens > 500; });
  const Answer title = ask({{Role::user, "A title?"}}, 5);
  EXPECT_LT(service->stats().computed_tokens, slow.answer.prompt.size());
  slow.read();
  EXPECT_EQ(service->stats().computed_tokens, slow.answer.prompt.size() + title.prompt.size() + 4);
  EXPECT_LT(std::max(error_of(title), error_of(slow.answer)), kTolerance);
}

TEST_F(Client, RequestsThatArriveTogetherComputeTheirSharedPrefixOnce) {
  std::vector<Pending> all;
  all.reserve(6);
  for (unsigned i = 0; i < 6; ++i) all.push_back(send({{Role::user, prose(1, 3000) + std::to_string(i % 5)}}, 10));
  for (Pending& one : all) EXPECT_LT(error_of(one.read().answer), kTolerance);
  EXPECT_LE(service->stats().computed_tokens, 3000 + 6 * (kWarm + 10));
}

TEST_F(Client, RepliesThatOutgrowTheContextTogetherTakeTurnsAndStayExact) {
  options.context = 1024;
  std::vector<Pending> all;
  all.reserve(3);
  for (unsigned i = 0; i < 3; ++i) all.push_back(send({{Role::user, prose(i, 100)}}, 800));
  for (Pending& one : all) {
    EXPECT_EQ(one.read().answer.logprobs.size(), 800U);
    EXPECT_LT(error_of(one.answer), kTolerance);
  }
  EXPECT_LE(service->stats().computed_tokens, 3 * (all[0].answer.prompt.size() + 800 + kWarm));
}

TEST_F(Client, InTemplateModeTheRewrittenHistoryIsPreparedWhileIdleAndGivesWay) {
  options.prompting.reasoning_history = chat::ReasoningHistory::as_template;
  std::vector<Message> history = {{Role::user, "Do it."}};
  for (unsigned round = 0; round < 12; ++round) {
    history.push_back({Role::assistant, "Step.", prose(round, 20)});
    history.push_back({Role::tool, prose(round, 1200)});
  }
  const Answer answer = ask(history, 200, true);
  ASSERT_EQ(answer.finished->ending, scheduler::Ending::complete);
  const uint64_t before = service->stats().computed_tokens;
  while (service->stats().computed_tokens < before + 100) std::this_thread::yield();
  ask({{Role::user, "A title?"}}, 5);
  EXPECT_LT(service->stats().computed_tokens, before + 10'000);

  while (service->stats().running + service->stats().waiting > 0) std::this_thread::yield();
  history.push_back(answer.message());
  history.push_back({Role::user, "Thanks."});
  EXPECT_LE(cost_of(history), kWarm);
  EXPECT_LT(service->stats().computed_tokens, before + answer.prompt.size() + 200);
}

TEST_F(Client, AReplyThatNobodySawIsNotWritten) {
  streamed = false;
  stop = {"never"};
  send({{Role::user, prose(1, 100)}}, 10'000)
      .read([](const Answer& so_far) { return so_far.deltas.size() > 600; })
      .cancel();
  restart();
  EXPECT_EQ(service->stats().snapshots, 1U);
  EXPECT_EQ(service->stats().segments, 1U);
}

TEST_F(Client, ACrashInALongPrefillLosesOnlyWhatCameAfterTheLastFlush) {
  options.flush_after = 0.02;
  const std::vector<Message> messages = {{Role::user, prose(1, 15'000)}};
  Pending running = send(messages);
  running.read([&](const Answer&) { return service->stats().bytes_written > 2 * kMiB; });
  running.cancel();
  // A copy of the folder, while no write lands and before the idle flush, is what a kill would leave.
  const TempDir crashed;
  for (uint64_t written = 0; written != service->stats().bytes_written;) {
    written = service->stats().bytes_written;
    std::error_code changed;
    std::filesystem::remove_all(crashed.path() / "hearth-store");
    std::filesystem::copy(dir.path(), crashed.path(), std::filesystem::copy_options::recursive, changed);
    if (changed) written = 0;
  }
  options.store.cache_dir = crashed.path();
  restart();
  EXPECT_LT(cost_of(messages), 14'000U);
  service.reset();
}

// The control for every comparison with a cold run in these tests.
TEST_F(Client, TheToleranceWouldCatchAFewWrongTokensFarBack) {
  Answer answer = ask({{Role::user, prose(1, 300)}});
  EXPECT_LT(error_of(answer), kTolerance);
  for (size_t i = 100; i < 110; ++i) answer.prompt[i] ^= 1;
  EXPECT_GT(error_of(answer), kTolerance);
}

}  // namespace
}  // namespace hearth::test
