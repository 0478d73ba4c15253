// What the cache does over a long day: how far apart its snapshots are, what it writes, and how it recovers from an
// upgrade.
#include <thread>

#include "scheduler/client.h"

namespace hearth::test {
namespace {

class Day : public Client {
 protected:
  void tool_round(size_t result_tokens) {
    history.push_back(ask(history, 40, true).message());
    history.push_back({Role::tool, prose(++topic, result_tokens)});
  }

  // The tokens before the first difference that `changed` computes again.
  size_t unchanged_but_computed(const std::vector<Message>& changed) {
    const Tokens before = service->prompt_for({history, tools, thinking});
    const Answer answer = ask(changed, 1);
    return common_prefix(before, answer.prompt) - answer.cached();
  }

  // Waits out the idle flush, and returns the snapshots that it wrote.
  uint64_t pause() {
    const uint64_t before = service->stats().snapshots_written;
    std::this_thread::sleep_for(std::chrono::seconds(5));
    return service->stats().snapshots_written - before;
  }

  void wait_until_idle() {
    while (service->stats().running + service->stats().waiting > 0)
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }

  std::vector<Message> history = {{Role::system, prose(1, 600)}, {Role::user, prose(2, 100)}};
  unsigned topic = 100;
};

TEST_F(Day, AClearedResultCostsAtMost4096TokensBeforeIt) {
  for (int round = 0; round < 20; ++round) tool_round(550);
  ask(history);
  restart();
  for (const size_t round : {19, 15, 13}) {
    std::vector<Message> cleared(history.begin(), history.begin() + 4 + 2 * round);
    cleared.back().content = "[cleared]";
    EXPECT_LE(unchanged_but_computed(cleared), 4096U) << round;
  }
}

TEST_F(Day, SoDoesAChangeLateInALongSystemTextResultOrReply) {
  history[0].content = prose(3, 4500);
  tool_round(4500);
  history.push_back(ask(history, 4500).message());
  history.push_back({Role::user, "Thanks."});
  ask(history);
  for (const size_t index : {4, 3, 0}) {
    std::vector<Message> changed(history.begin(), history.begin() + index + 1);
    changed.back().content.back() = '?';
    changed.push_back({Role::user, "And now?"});
    EXPECT_LE(unchanged_but_computed(changed), 4096U) << index;
  }
}

TEST_F(Day, AToolTurnWritesOneSnapshotAndASmallOneOffRequestNone) {
  tool_round(500);
  tool_round(50);
  EXPECT_GT(pause(), 0U);
  tool_round(50);
  EXPECT_EQ(pause(), 1U);
  ask({{Role::system, prose(5, 100)}, {Role::user, "A title?"}}, 10);
  EXPECT_EQ(pause(), 0U);
}

TEST_F(Day, AfterAnUpgradeRecentConversationsAreComputedAgainWhileIdleAndGiveWay) {
  for (int round = 0; round < 3; ++round) tool_round(3000);
  history.push_back(ask(history, 40, true).message());
  history.push_back({Role::user, "Go on."});
  options.kv_type = engine::KvType::q8_0;
  options.rewarm = false;
  restart();
  wait_until_idle();
  EXPECT_EQ(service->stats().computed_tokens, 0U);

  options.rewarm = true;
  restart();
  while (service->stats().computed_tokens == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  ask({{Role::user, "A title?"}}, 5);
  EXPECT_LT(service->stats().computed_tokens, 9000U);
  wait_until_idle();
  restart();
  wait_until_idle();
  EXPECT_EQ(service->stats().computed_tokens, 0U) << "it is done once";
  const Answer next = ask(history, 1);
  EXPECT_LE(next.prompt.size() - next.cached(), 32U);
}

TEST_F(Day, ANewConversationIsWarmUpToTheLineThatTellsOfItsDayOrProject) {
  const std::pair<std::string, std::string> lines[] = {
      {"Today's date: Thu Dec 31 2026", "Today's date: Fri Jan 01 2027"},
      {"Folder: /home/ann/shop", "Folder: /home/ann/blog"},
      {"## AGENTS.md\nUse tabs.", "## AGENTS.md\nUse spaces."}};
  for (const auto& [before, after] : lines) {
    const std::string start = prose(++topic, 1500) + "\n";
    ask({{Role::system, start + before + "\nBe brief."}, {Role::user, "Hello."}});
    restart();
    EXPECT_LT(cost_of({{Role::system, start + after + "\nBe brief."}, {Role::user, "Good morning."}}), 100U) << after;
  }
}

TEST_F(Day, AnAgentsToolsAndSystemTextAreComputedAgainWhileIdle) {
  tools = {{.name = "read", .definition = R"({"type": "function", "function": {"name": "read"}})"}};
  const std::string start = prose(3, 4500);
  history[0].content = start + " " + prose(4, 500);
  tool_round(50);
  ask(history);
  service.reset();
  for (const auto& file : std::filesystem::recursive_directory_iterator(dir.path())) {
    if (file.path().extension() == ".snapshot") std::filesystem::remove(file);
  }
  options.rewarm = false;
  restart();
  pause();
  EXPECT_EQ(service->stats().computed_tokens, 0U);

  options.rewarm = true;
  restart();
  pause();
  wait_until_idle();
  EXPECT_GT(service->stats().computed_tokens, 5000U);
  EXPECT_LT(cost_of({history[0], {Role::user, "Good morning."}}), 50U);
  EXPECT_LT(cost_of({{Role::system, start + " changed"}, {Role::user, "Hello."}}), 1000U)
      << "it has a snapshot on the way";
}

TEST_F(Day, TokensOfAnotherFormatAreNotRewarmed) {
  tool_round(1500);
  ask(history);
  options.model_files = {model_file("tiny-attention")};
  restart();
  wait_until_idle();
  EXPECT_EQ(service->stats().computed_tokens, 0U);
}

}  // namespace
}  // namespace hearth::test
