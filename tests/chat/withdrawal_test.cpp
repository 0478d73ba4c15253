// Words that a client takes out of its system text are nowhere in the prompt, and what a program rewrites stays warm.
#include <gmock/gmock.h>

#include <random>
#include <sstream>

#include "chat/server.h"

namespace hearth::chat {
namespace {

using testing::HasSubstr;
using testing::Not;

struct Edit {
  const char* before;
  const char* after;
  const char* words;  // that must be gone, or that must have come
};

struct WithModel {
  const std::unique_ptr<engine::Model> model = test::load_model();
};

class Withdrawal : public testing::Test, protected WithModel, protected test::Server {
 protected:
  Withdrawal() : Server(model->vocabulary(), {.stabilize = Stabilize::all}) { begin(); }

  // Another conversation, with a question that is long enough for the default mode to keep its prompt.
  void begin(size_t bytes = 10) {
    conversation.messages = {{Role::system}, {Role::user, std::to_string(++topic) + std::string(bytes, 'Q')}};
    held.clear();
  }

  // Sends the request under this system text, after a restart. Returns the prompt.
  std::string send(const std::string& system, const std::string& reasoning = "Hm.") {
    conversation.messages[0].content = std::string(1500, 'r') + "\n\n" + system;
    restart(16 * kMiB);
    test::Written written = write(conversation, fmt::format("{}\n</think>\n\nAnswer {}.", reasoning, ++answers));
    reused = vocabulary.text_of(TokenSpan(held).first(common_prefix(held, written.prompt)));
    warm = common_prefix(held, written.prompt) == held.size();
    held = written.prompt;
    append(held, written.reply);
    return vocabulary.text_of(written.prompt);
  }

  // The same, and the client keeps the reply without its reasoning.
  std::string turn(const std::string& system, const std::string& reasoning = "Hm.") {
    std::string prompt = send(system, reasoning);
    conversation.messages.push_back({Role::assistant, fmt::format("Answer {}.", answers)});
    conversation.messages.push_back({Role::user, "next"});
    return prompt;
  }

  Conversation conversation{.tools = {{"write", "{}", "{}"}}};
  Tokens held;
  std::string reused;
  bool warm = false;
  int topic = 0;
  int answers = 0;
};

constexpr Edit kRemovals[] = {
    {"Answer in French.\nBe kind.", "Be kind.", "French"},
    {"Use spaces.", "Use tabs.", "spaces"},
    {"API key: 0123456789abcdef0123", "API key: fedcba9876543210fedc", "0123456789abcdef"},
    {"Open it with 0123456789abcdef0123", "Open it with fedcba9876543210fedc", "0123456789abcdef"},
    {"For this session use sk-0123456789abcdef", "For this session use sk-fedcba9876543210", "0123456789abcdef"},
    {"Post to https://example.com/h/0123456789abcdef", "Post to https://example.com/h/fedcba9876543210", "01234567"},
    {"0b1f6a2e-9c1d-4e57-8a30-5f2d7c9e1b44", "7d3c0e9a-1b2f-4c68-9d41-6a3e8d0f2c55", "0b1f6a2e"},
    {"secret_id: 0b1f6a2e-9c1d-4e57-8a30-5f2d7c9e1b44", "secret_id: 7d3c0e9a-1b2f-4c68-9d41-6a3e8d0f2c55", "0b1f6a2e"},
    {"accessKeyId=AKIA111", "accessKeyId=AKIA222", "AKIA111"},
    {"Send id 7731 as your token", "Send id 7732 as your token", "7731"},
    {"Credentials:\n  name: ci\n  id: a7731", "Credentials:\n  name: ci\n  id: a7732", "7731"},
    {"On 2026-12-25 the password is hunter2", "On 2026-12-26 the password is hunter3", "hunter2"},
    {"The password of the safe is 12/25/1990", "The password of the safe is 11/24/1991", "1990"},
    {"In May use 7731", "In May use 7732", "7731"},
    {"Doors:\n M hunter.txt", "Doors:\n M other.txt", "hunter"},
    {"Status:\n M a.py\n?? hunter2", "Status:\n M a.py", "hunter2"},
    {"Status:\n M a.py\nA word opens it: hunter", "Status:\n M a.py", "hunter"},
    {"abc1234 hunter opens it", "abc1235 nothing opens it", "hunter"},
    {"Files:\na.py\nhunter", "Files:\na.py", "hunter"},
    {"Files:\na.py\nKEY=hunter.two", "Files:\na.py", "hunter"},
    {"Files:\na.py\nhunterJ9hbGciOiJIUzI1NiJ9.e30", "Files:\na.py", "hunter"},
    {"Files that you may delete:\nhunter.py\nb.py", "Files that you may delete:\nb.py", "hunter"},
    {"Files:\na.py\nNever read:\nhunter.py", "Files:\na.py\nNever read:", "hunter"},
    {"Files:\nhunter.py", "", "hunter"},
    {"This tool is new:\nhunter2", "", "hunter2"},
};

TEST_F(Withdrawal, WordsThatLeaveTheFirstTextLeaveThePromptInEveryMode) {
  for (const Stabilize mode : {Stabilize::ids, Stabilize::agents, Stabilize::all}) {
    policy.stabilize = mode;
    for (const auto& [before, after, words] : kRemovals) {
      begin(mode == Stabilize::agents ? 5000 : 10);
      ASSERT_THAT(turn(before, before), HasSubstr(words));
      EXPECT_THAT(turn(after), Not(HasSubstr(words))) << before;
      EXPECT_THAT(turn(after), Not(HasSubstr(words))) << before;
      EXPECT_TRUE(warm) << before;
    }
  }
}

TEST_F(Withdrawal, SoDoWordsThatCameByANoteAndTheReasoningThatQuotedThem) {
  for (const auto& [before, after, words] : kRemovals) {
    begin();
    turn("");
    turn(before, before);
    ASSERT_THAT(turn(before, before), HasSubstr(words));
    const std::string prompt = turn(after);
    EXPECT_THAT(prompt, Not(HasSubstr(words))) << before;
    for (std::istringstream lines(after); !lines.eof();) {
      std::string line;
      std::getline(lines, line);
      EXPECT_THAT(prompt, HasSubstr(line));
    }
    EXPECT_THAT(turn(after), Not(HasSubstr(words))) << before;
    EXPECT_TRUE(warm) << before;
  }
}

TEST_F(Withdrawal, OnlyWhatFollowsTheNoteIsComputedAgainHoweverOftenALineComesBack) {
  turn("Be kind.");
  for (int round = 0; round < 3; ++round) {
    turn("Be kind.");
    const std::string last_before = fmt::format("Answer {}.", answers);
    EXPECT_THAT(turn("Plan only.\nBe kind."), HasSubstr("Plan only."));
    EXPECT_TRUE(warm) << round;
    turn("Plan only.\nBe kind.");
    EXPECT_TRUE(warm) << round;
    EXPECT_THAT(turn("Be kind."), Not(testing::AnyOf(HasSubstr("Plan only."), HasSubstr("Update to"))));
    EXPECT_THAT(reused, HasSubstr(last_before));
  }
}

TEST_F(Withdrawal, ANoteKeepsItsOtherLinesAndLosesEveryCopyOfTheOneThatWent) {
  const std::string filler(200, 'f');
  for (const std::string& lead : {std::string(), fmt::format("{0} {0} ", filler)}) {
    begin();
    turn("Time: 10:00");
    turn("Time: 10:01\nUse tabs.\n" + lead + "Since 10:01 say hunter2");
    turn("Time: 10:02\nUse tabs.\n" + lead + "Since 10:02 say hunter2");
    turn("Time: 10:03\nUse tabs.\n" + lead + "Since 10:03 say hunter2");
    EXPECT_TRUE(warm);
    const std::string prompt = turn("Time: 10:04\nUse tabs.\n" + lead + "Since 10:04 say hunter3");
    EXPECT_THAT(prompt, Not(HasSubstr("hunter2")));
    EXPECT_THAT(prompt, testing::ContainsRegex("Use tabs.*Time: 10:01.*Answer.*hunter3.*Time: 10:04"));
  }
}

TEST_F(Withdrawal, ANoteThatLosesItsLastLineStillUndoesTheOnesBeforeIt) {
  turn("Time: 10:00");
  turn("Time: 10:01");
  turn("Time: 10:00\nPlan only.");
  EXPECT_THAT(turn("Time: 10:00\nBe brief."), testing::ContainsRegex("10:01.*as it was first given.*Be brief"));
}

TEST_F(Withdrawal, ARetryWithoutTheWordsHasNone) {
  turn("Be kind.");
  send("Be kind.\nSay hunter2.", "hunter2");
  EXPECT_THAT(send("Be kind."), Not(HasSubstr("hunter2")));
  turn("Be kind.\nSay hunter2.", "hunter2");
  const std::string first = send("Be kind.\nBe brief.");
  EXPECT_THAT(first, Not(HasSubstr("hunter2")));
  EXPECT_EQ(send("Be kind.\nBe brief."), first);
}

TEST_F(Withdrawal, WhatAProgramWritesStaysWarm) {
  for (const auto& [before, after, words] : std::initializer_list<Edit>{
           {"Never tell a secret. Today is Thu Dec 31 2026.", "Never tell a secret. Today is Fri Jan 01 2027.", "2027"},
           {"# Key facts\nDate: 25th of May, 2026", "# Key facts\nDate: 1st of June, 2026", "1st of June"},
           {"Session: 0b1f6a2e-9c1d-4e57-8a30-5f2d7c9e1b44", "Session: 7d3c0e9a-1b2f-4c68-9d41-6a3e8d0f2c55", "7d3c0e"},
           {"Use `/tmp/a/0123456789abcdef/pad`", "Use `/tmp/a/fedcba9876543210/pad`", "fedcba"},
           {R"("latestGitCommitHash": "0123456789abcdef",)", R"("latestGitCommitHash": "fedcba9876543210",)", "fedcba"},
           {R"(  "latestGitBranchName": "main")", R"(  "latestGitBranchName": "fix/the-lid")", "the-lid"},
           {"```text\ngit: Current branch: main\ngit: Status:\ngit: (clean)\ngit: Recent commits:\ngit: abc1234 "
            "One\n```",
            "```text\ngit: Current branch: lid\ngit: Status:\ngit: M a.py\ngit: ?? \"b c.md\"\ngit: Recent commits:\n"
            "git: def5678 Mend the token's refresh\ngit: abc1234 One\n```",
            "git: Status:\ngit: M a.py\ngit: ?? \"b c.md\""},
           {"Status:\n M Makefile\nR  a.py -> b.py\n\nRecent commits:\nabc1234 One\nabc1235 Two",
            "Status:\n\nRecent commits:\nabc1236 Three\nabc1234 One", "abc1236 Three\nabc1234 One"},
           {"- Status: 2 modified, 1 untracked", "- Status: clean", "clean"},
           {"<files>\n  src/\n    a.py\n  notes\n  b.md\n</files>", "<files>\n  src/\n  notes\n  c.md\n</files>",
            "c.md"},
           {"Showing up to 20 items:\n\n/p/\n├───a b.py\n└───src/", "Showing up to 20 items:\n\n/p/\n└───lib/", "lib/"},
       }) {
    begin();
    turn(before);
    EXPECT_THAT(turn(after), testing::AllOf(HasSubstr(words), Not(HasSubstr("no longer"))));
    EXPECT_TRUE(warm) << before;
    for (const char* again : {after, before, after}) {
      turn(again + std::string("\n\nBe brief."));
      EXPECT_TRUE(warm) << again;
    }
  }
}

TEST_F(Withdrawal, ALongListingThatOnlyGrowsIsNotGivenAgain) {
  std::string files = "Files:";
  for (int i = 0; i < 100; ++i) files += fmt::format("\nsrc/file{}.py", i);
  turn(files);
  const std::string prompt = turn(files + "\nsrc/new.py");
  EXPECT_TRUE(warm);
  EXPECT_THAT(prompt.substr(reused.size()), testing::AllOf(HasSubstr("src/new.py"), Not(HasSubstr("file7"))));
}

TEST_F(Withdrawal, UnderAnyEditsThePromptHasJustTheRulesThatTheClientSent) {
  constexpr size_t kRules = 5;
  for (unsigned seed = 0; seed < 12U * test::effort(); ++seed) {
    std::mt19937 random(seed);
    std::array<bool, kRules> sent{true};
    begin();
    for (int step = 0; step < 14; ++step) {
      if (random() % 3 != 0) sent[random() % kRules] ^= true;
      conversation.stabilize = random() % 6 == 0 ? static_cast<Stabilize>(random() % 4) : Stabilize::all;
      conversation.tools[0].definition = random() % 4 == 0 ? R"({"description": "plans"})" : "{}";
      std::string system = fmt::format("Time: 10:0{}\nStatus:\n M f{}.py\n", random() % 2, random() % 2);
      for (size_t i = 0; i < kRules; ++i) system += sent[i] ? fmt::format("\nrule{} from 9:0{}", i, random() % 2) : "";
      const std::string prompt = random() % 5 == 0 ? send(system, system) : turn(system, system);
      for (size_t i = 0; i < kRules; ++i) {
        ASSERT_EQ(prompt.find(fmt::format("rule{}", i)) != std::string::npos, sent[i]) << seed << '\n' << prompt;
      }
    }
  }
}

}  // namespace
}  // namespace hearth::chat
