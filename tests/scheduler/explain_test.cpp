#include <gmock/gmock.h>

#include <fstream>

#include "scheduler/client.h"

namespace hearth::explain {
namespace {

using test::Answer;
using test::Message;
using test::prose;
using test::Role;
using testing::HasSubstr;
using testing::Not;
using Messages = std::vector<Message>;
namespace fs = std::filesystem;

std::string system_text(std::string_view first_line = "Today is 2026-12-25.") {
  return fmt::format("{}\n{}\n{}", first_line, prose(1, 100), prose(2, 100));
}

chat::Tool tool(const std::string& name, const std::string& about = "") {
  return {name, fmt::format(R"({{"name": "{}", "description": "{} {}"}})", name, about, prose(name[0], 30)), "{}"};
}

class Explain : public test::Client {
 protected:
  // Adds `turns` exchanges, with replies that the model ends itself, and then a question that is yet to be asked.
  Messages talk(int turns, Messages messages = {{Role::system, system_text()}}) {
    for (int i = 0; i <= turns; ++i) {
      messages.push_back({Role::user, prose(++topic, 60)});
      if (i == turns) break;
      const Answer answer = ask(messages, 40, true);
      EXPECT_FALSE(answer.finished->report.miss) << answer.finished->report.miss->cause_name();
      messages.push_back(answer.message());
    }
    return messages;
  }

  // Rounds of two tool results each, after a question.
  Messages tool_loop(int rounds) {
    Messages messages = talk(0);
    for (int i = 0; i < rounds; ++i) {
      messages.push_back(ask(messages, 20).message());
      messages.push_back({Role::tool, prose(++topic, 40)});
      messages.push_back({Role::tool, prose(++topic, 40)});
    }
    messages.push_back(ask(messages, 20).message());
    return messages;
  }

  Forecast forecast(const Messages& messages) {
    return service
        ->forecast({.conversation = {.messages = messages, .tools = tools, .thinking = thinking, .caller = caller}})
        .value();
  }

  // Runs the request, whose explanation must be the one that was forecast.
  std::optional<Explanation> run(const Messages& messages) {
    const auto foreseen = forecast(messages).miss;
    last = ask(messages, 1).finished->report;
    EXPECT_EQ(foreseen.has_value(), last.miss.has_value());
    if (!foreseen || !last.miss) return last.miss;
    const auto facts = [](const Explanation& miss) {
      return std::tie(miss.cause, miss.place, miss.before, miss.after, miss.tokens);
    };
    EXPECT_EQ(facts(*foreseen), facts(*last.miss));
    EXPECT_LE(last.miss->tokens, last.prefilled);
    EXPECT_GT(last.miss->seconds, 0);
    return last.miss;
  }

  Explanation miss(const Messages& messages, std::string_view cause, std::string_view place) {
    const auto found = run(messages);
    EXPECT_EQ(found ? found->cause_name() : "none", cause);
    EXPECT_EQ(found ? found->place : "", place);
    return found.value_or(Explanation());
  }

  std::string_view cause(const Messages& messages) {
    const auto found = run(messages);
    return found ? found->cause_name() : "none";
  }

  // The tokens of the last request's miss that were not seen before.
  size_t fresh() const { return last.prefilled - last.miss.value_or(Explanation()).tokens; }

  std::vector<fs::path> files(std::string_view extension) const {
    std::vector<fs::path> paths;
    for (const auto& file : fs::directory_iterator(dir.path() / "hearth-store")) {
      if (file.path().extension() == extension) paths.push_back(file.path());
    }
    return paths;
  }

  // What the last question and the generation prompt take.
  size_t question_tokens(const Messages& messages) {
    return service->prompt_for({{messages.back()}, {}, false}).size();
  }

  unsigned topic = 1000;
  RequestReport last;
};

TEST_F(Explain, OrdinaryWorkIsNoMiss) {
  tools = {tool("read")};
  Messages messages = talk(3);
  EXPECT_EQ(cause(messages), "none");
  EXPECT_EQ(cause(messages), "none") << "a repeat";
  messages.back().content = prose(5, 90);
  EXPECT_EQ(cause(messages), "none") << "another last question";
  messages.push_back({Role::user, prose(6, 90)});
  EXPECT_EQ(cause(messages), "none") << "the last reply is dropped";
  EXPECT_EQ(cause({messages[0], messages[1], messages[2], {Role::user, prose(7, 90)}}), "none") << "a fork";
  EXPECT_EQ(cause(talk(0)), "none") << "the same system text";
  EXPECT_EQ(cause(talk(0, {{Role::system, system_text("Be brief.")}})), "none") << "nearly the same one";
  restart();
  EXPECT_EQ(cause(talk(1, messages)), "none");

  tools.clear();
  EXPECT_EQ(cause({{Role::system, prose(8, 40)}, messages[1]}), "none") << "a title for the same question";
  EXPECT_EQ(cause({{Role::user, prose(9, 200) + " one"}}), "none");
  EXPECT_EQ(cause({{Role::user, prose(9, 200) + " two"}}), "none") << "two openings with one boilerplate";
  EXPECT_EQ(cause({{Role::user, "Please " + prose(9, 200) + " two"}}), "edited_message");
}

TEST_F(Explain, AHistoryFromElsewhereIsNoMissThoughItHasReadTheSameFile) {
  const auto history = [](unsigned own) {
    return Messages{{Role::system, system_text()},
                    {Role::user, prose(own, 50)},
                    {Role::assistant, prose(own + 1, 20)},
                    {Role::tool, prose(3, 200)},
                    {Role::assistant, prose(own + 2, 20)},
                    {Role::user, prose(own + 3, 20)},
                    {Role::assistant, "Done."},
                    {Role::user, "Thanks."}};
  };
  restart();
  EXPECT_EQ(cause(history(10)), "none");
  EXPECT_EQ(cause(history(20)), "none");
}

TEST_F(Explain, APrefillThatWasCancelledIsNoMiss) {
  const Messages messages = {{Role::user, prose(1, 6000)}};
  const Answer cancelled = send(messages).cancel();
  ASSERT_LT(cancelled.finished->report.prefilled, 5000U);
  restart();
  EXPECT_FALSE(forecast(messages).miss);
}

TEST_F(Explain, ANewDateAtTheVeryFrontNamesTheStabiliser) {
  options.prompting.stabilize = chat::Stabilize::off;
  Messages messages = talk(2);
  restart();
  messages[0].content = system_text("Today is 2026-12-26.");
  messages[0].place = "system";
  const Explanation found = miss(messages, "changed_id", "system");
  EXPECT_THAT(found.before, testing::StartsWith("Today is 2026-12-25."));
  EXPECT_THAT(found.after, testing::StartsWith("Today is 2026-12-26."));
  EXPECT_THAT(found.advice, HasSubstr("--stabilize ids"));
  EXPECT_EQ(fresh(), question_tokens(messages));
}

TEST_F(Explain, AnIdInANewConversationsSystemTextIsAMissThatNoFlagMends) {
  talk(1, {{Role::system, system_text("session_id: 17")}});
  ask({{Role::system, prose(8, 40)}, {Role::user, "a title"}});
  const Explanation found = miss(talk(0, {{Role::system, system_text("session_id: 18")}}), "changed_id", "messages[0]");
  EXPECT_THAT(found.advice, Not(HasSubstr("--stabilize")));
}

TEST_F(Explain, AStabilisedChangeIsNoMissAndItsNoteMovesNoPlace) {
  Messages messages = talk(1);
  messages[0].content = system_text("Today is 2026-12-26.");
  messages.pop_back();
  messages = talk(3, messages);
  EXPECT_EQ(cause(messages), "none");
  EXPECT_EQ(last.stabilized_lines, 1U);
  messages[5].content += " and more";
  miss(messages, "edited_message", "messages[5]");

  // The date differs from what the model saw too, but is not why.
  messages[0].content += "\nM src/main.c";
  const Explanation found = miss(messages, "edited_message", "messages[0]");
  EXPECT_THAT(found.after, HasSubstr("M src/main.c"));
  EXPECT_THAT(found.advice, HasSubstr("--stabilize all"));
}

TEST_F(Explain, WordsThatLeftTheSystemTextAreAnEditThatNoModeHides) {
  for (const chat::Stabilize mode : {chat::Stabilize::off, chat::Stabilize::ids, chat::Stabilize::agents}) {
    options.prompting.stabilize = mode;
    for (const auto& [before, after] :
         {std::pair("Use spaces.", "Use tabs."), std::pair("API key: 0123456789abcdef", "API key: fedcba9876543210")}) {
      restart();
      Messages messages = talk(2, {{Role::system, prose(++topic, 200) + '\n' + system_text(before)}});
      messages[0].content.replace(messages[0].content.find(before), std::string_view(before).size(), after);
      const Explanation found = miss(messages, "edited_message", "messages[0]");
      EXPECT_THAT(found.advice, testing::AllOf(HasSubstr("in every mode"), Not(HasSubstr("--stabilize"))));
    }
  }
}

TEST_F(Explain, ALineThatLeftItsNoteIsAnEditOfTheSystemText) {
  options.prompting.stabilize = chat::Stabilize::all;
  for (const bool swaps_tools : {false, true}) {
    tools = {tool("read"), tool("write")};
    Messages messages = talk(1);
    messages[0].content += "\nPlan only.";
    if (swaps_tools) tools[1] = tool("write", "Only in plans.");
    messages.pop_back();
    messages = talk(3, messages);
    messages[0].content = system_text();
    tools[1] = tool("write");
    const Explanation found = miss(messages, "edited_message", "messages[0]");
    EXPECT_THAT(found.before, HasSubstr("Plan only."));
    EXPECT_THAT(found.advice, HasSubstr("in every mode"));
    EXPECT_TRUE(found.also.empty());
  }
}

TEST_F(Explain, AnEditedMessageCostsWhatFollowsIt) {
  Messages messages = talk(4);
  messages[3].content.insert(40, " now with more words ");
  const Explanation found = miss(messages, "edited_message", "messages[3]");
  EXPECT_THAT(found.after, HasSubstr("now with more words"));
  EXPECT_THAT(found.before, HasSubstr(messages[3].content.substr(20, 20)));
  EXPECT_THAT(found.before, Not(HasSubstr("words")));
  EXPECT_NEAR(fresh(), question_tokens(messages) + 15, 15);
  EXPECT_EQ(cause(messages), "none") << "it is told once";

  options.excerpts = false;
  restart();
  messages[1].content = prose(4, 70);
  const Explanation bare = miss(messages, "edited_message", "messages[1]");
  EXPECT_EQ(bare.before + bare.after, "");
}

TEST_F(Explain, ATrimmedToolResultIsNamedAmongItsNeighbours) {
  Messages messages = tool_loop(3);
  messages.push_back({Role::user, "go on"});
  messages[7].content = "[cleared]";
  messages[7].place = "input[9]";
  EXPECT_THAT(miss(messages, "edited_message", "input[9]").advice, HasSubstr("tool results"));
}

TEST_F(Explain, AReplyWithOtherReasoningIsAnEdit) {
  thinking = true;
  options.prompting.stabilize = chat::Stabilize::off;
  Messages messages = {{Role::user, prose(1, 50)},
                       {Role::assistant, "Yes.", prose(2, 50)},
                       {Role::user, prose(3, 50)},
                       {Role::assistant, "No.", prose(4, 50)},
                       {Role::user, "why?"}};
  ask(messages);
  messages[1].reasoning = prose(2, 50) + " and then";
  EXPECT_THAT(miss(messages, "edited_message", "messages[1]").after, HasSubstr("and then"));
}

TEST_F(Explain, ChangedToolsAreNamedOneByOne) {
  tools = {tool("read"), tool("write"), tool("shell")};
  const Messages messages = talk(2);
  tools[1] = tool("write", "Only in plans.");
  Explanation found = miss(messages, "changed_tools", "tools[1]");
  EXPECT_THAT(found.after, HasSubstr("Only in plans."));
  EXPECT_THAT(found.advice, HasSubstr("--stabilize all"));
  std::swap(tools[0], tools[2]);
  found = miss(messages, "changed_tools", "tools[0]");
  EXPECT_EQ(found.before + ' ' + found.after, "read shell");
  tools.pop_back();
  EXPECT_EQ(miss(messages, "changed_tools", "tools").tool, "read");
  tools = {tool("search", prose(7, 2000))};
  found = miss(messages, "changed_tools", "tools[0]");
  EXPECT_EQ(found.also.size(), 2U);
  EXPECT_THAT(found.advice, Not(HasSubstr("--stabilize")));
}

TEST_F(Explain, EveryChangeIsNamedAndNoneOfHearthsOwn) {
  tools = {tool("read"), tool("write")};
  options.prompting.stabilize = chat::Stabilize::all;
  Messages messages = talk(1);
  // The model is told of this one in a note, and it is not named later.
  tools[0] = tool("read", "Reads.");
  messages.pop_back();
  messages = talk(3, messages);
  options.prompting.stabilize = chat::Stabilize::ids;
  restart();
  tools[1] = tool("write", "Only in plans.");
  messages[0].content += "\nUse tabs.";
  messages[3].content += " or not";
  messages.erase(messages.begin() + 5);
  const Explanation found = miss(messages, "changed_tools", "tools[1]");
  EXPECT_EQ(found.tool, "write");
  std::vector<std::string> also;
  also.reserve(found.also.size());
  for (const Reason& reason : found.also) also.push_back(fmt::format("{} {}", reason.cause_name(), reason.place));
  EXPECT_THAT(also, testing::ElementsAre("edited_message messages[0]", "edited_message messages[3]",
                                         "removed_message messages[5]"));
}

TEST_F(Explain, AChangeOfWhiteSpaceShows) {
  Messages messages = talk(2);
  messages[1].content[messages[1].content.find(' ', 30)] = '\t';
  const Explanation found = miss(messages, "edited_message", "messages[1]");
  EXPECT_THAT(found.after, HasSubstr("⇥"));
  EXPECT_THAT(found.before, Not(HasSubstr("⇥")));
}

TEST_F(Explain, ACompactionCountsAllThatComesAgainAfterItsSummary) {
  const Message reminder{Role::system, prose(3, 700)};
  Messages messages = talk(3, {{Role::system, system_text()}, {Role::user, prose(4, 40)}, reminder});
  const std::string summary = prose(5, 100);
  messages.insert(messages.end(), {{Role::assistant, summary}, {Role::user, "Is that all?"}});
  ask(messages, 1);
  messages = {messages[0], {Role::user, "So far:\n" + summary}, reminder, {Role::user, "Go on."}};
  EXPECT_GT(miss(messages, "compaction", "messages[1]").tokens, 700U);
}

TEST_F(Explain, AConversationIsComparedWithItselfAndNotWithItsSideRequests) {
  caller.conversation = {1, 1};
  const std::vector<chat::Tool> own_tools = tools = {tool("read"), tool("write")};
  Messages messages = talk(3);
  ask(messages);
  tools = {tool("remember", prose(6, 900))};
  ask(messages);
  tools = own_tools;
  messages[5].content += " or not";
  miss(messages, "edited_message", "messages[5]");

  tools.clear();
  const Answer summary =
      ask({{Role::system, prose(7, 50)}, {Role::user, "Sum this up: " + messages[1].content}}, 60, true);
  tools = own_tools;
  messages = {
      {Role::system, system_text("Use tabs.")}, {Role::user, "So far?"}, summary.message(), {Role::user, "Go on."}};
  const Explanation found = miss(messages, "compaction", "messages[1]");
  ASSERT_EQ(found.also.size(), 1U);
  EXPECT_EQ(found.also[0].place, "messages[0]");
}

TEST_F(Explain, AnotherPersonsTextIsNeverQuoted) {
  caller.user = {1, 1};
  talk(1, {{Role::system, system_text("session_id: 17")}});
  caller.user = {2, 2};
  EXPECT_EQ(cause(talk(0, {{Role::system, system_text("session_id: 18")}})), "none");
}

TEST_F(Explain, MessagesThatGoOrComeInTheMiddle) {
  const Messages messages = talk(4);
  Messages dropped = messages;
  dropped.erase(dropped.begin() + 4);
  miss(dropped, "dropped_reply", "messages[4]");

  Messages added = messages;
  added.insert(added.begin() + 3, {Role::system, "Remember the plan."});
  EXPECT_EQ(miss(added, "added_message", "messages[3]").after, "Remember the plan.");

  Messages compacted = messages;
  compacted.erase(compacted.begin() + 2, compacted.begin() + 6);
  compacted[1].content = "A summary.";
  const Explanation found = miss(compacted, "compaction", "messages[1]");
  EXPECT_THAT(found.before, testing::StartsWith(messages[1].content.substr(0, 20)));
  EXPECT_EQ(found.after, "A summary.");
}

TEST_F(Explain, AReplyThatComesBackCutNamesTheInterval) {
  Messages messages = talk(0);
  const Answer answer = ask(messages, 200);
  messages.push_back(answer.message(answer.deltas.size() * 2 / 3));
  messages.push_back({Role::user, "stop"});
  EXPECT_THAT(miss(messages, "dropped_reply", "messages[2]").advice, HasSubstr("--snapshot-interval"));
}

TEST_F(Explain, ReasoningThatTheTemplateOrTheContextDrops) {
  thinking = true;
  const Messages loop = {{Role::user, prose(1, 50)},
                         {Role::assistant, "Looking.", prose(2, 300)},
                         {Role::tool, prose(3, 100)},
                         {Role::assistant, "Found.", prose(4, 300)},
                         {Role::tool, prose(5, 100)}};
  Messages next = loop;
  next.push_back({Role::user, prose(6, 400)});
  options.prompting.reasoning_history = chat::ReasoningHistory::as_template;
  ask(loop, 1);
  EXPECT_THAT(miss(next, "dropped_reasoning", "messages[1]").advice, HasSubstr("--reasoning-history keep"));

  options.prompting = {};
  options.context = 1280;
  restart();
  test::must(service->clear_cache());
  ask(loop, 1);
  EXPECT_THAT(miss(next, "dropped_reasoning", "messages[1]").advice, HasSubstr("--ctx-size"));
}

TEST_F(Explain, GoingBackIntoAnOldToolLoopFindsNoSnapshot) {
  Messages messages = tool_loop(7);
  messages.resize(8);
  miss(messages, "no_snapshot", "messages[1]");
}

TEST_F(Explain, StateThatIsEvictedWhileTheJournalRemembers) {
  const Messages messages = talk(2);
  service.reset();
  for (const auto& path : files(".snapshot"))
    fs::last_write_time(path, fs::file_time_type::clock::now() - std::chrono::days(40));
  // A size that is beyond the disk's does not make the disk full.
  options.store.capacity = uint64_t{1} << 60;
  restart();
  const Explanation found = miss(messages, "evicted", "messages[0]");
  EXPECT_THAT(found.advice, HasSubstr("--cache-expiry"));
  EXPECT_EQ(found.before + found.after, "");
  EXPECT_EQ(fresh(), question_tokens(messages));
}

TEST_F(Explain, DamageIsToldFromEvictionWheneverItIsFound) {
  for (const bool cut : {true, false}) {
    const Messages messages = talk(2);
    service.reset();
    for (const auto& path : files(cut ? ".snapshot" : ".segment")) {
      if (cut) {
        fs::resize_file(path, fs::file_size(path) - 1);
      } else {
        std::fstream(path).seekp(-8, std::ios::end) << "damaged!";
      }
    }
    restart();
    // A file that is cut shows at start-up, and a changed one only when it is read.
    EXPECT_EQ(forecast(messages).miss.has_value(), cut);
    last = ask(messages, 1).finished->report;
    ASSERT_TRUE(last.miss);
    EXPECT_EQ(last.miss->cause_name(), "damaged");
    EXPECT_EQ(fresh(), question_tokens(messages));
  }
}

TEST_F(Explain, StateOfAnotherModelAndAForecastThatCountsNothing) {
  const Messages messages = talk(2);
  options.kv_type = engine::KvType::q8_0;
  restart();
  const Stats before = service->stats();
  EXPECT_TRUE(forecast(messages).miss);
  EXPECT_TRUE(service->snapshots(PersonId::anyone()).empty());
  EXPECT_EQ(service->stats().rejects, before.rejects);
  EXPECT_THAT(miss(messages, "other_model", "messages[0]").advice, HasSubstr("--kv-cache-dtype"));
}

TEST_F(Explain, SnapshotsFormATreeThatQuotesItsBranches) {
  const Messages first = talk(1);
  const Messages second = talk(1);
  const std::vector<SnapshotNode> nodes = service->snapshots(PersonId::anyone());
  ASSERT_FALSE(nodes.empty());
  EXPECT_EQ(nodes[0].retention, "shared");
  EXPECT_THAT(nodes[0].excerpt, testing::StartsWith("system Today is"));
  std::vector<std::string> branches;
  for (const SnapshotNode& node : nodes) {
    EXPECT_TRUE(node.in_ram);
    if (node.parent == nodes[0].id) branches.push_back(node.excerpt.substr(0, 25));
  }
  EXPECT_THAT(branches, testing::UnorderedElementsAre("user " + first[1].content.substr(0, 20),
                                                      "user " + second[1].content.substr(0, 20)));
  EXPECT_TRUE(nodes[0].resident);

  options.excerpts = false;
  restart();
  for (const SnapshotNode& node : service->snapshots(PersonId::anyone())) {
    EXPECT_TRUE(node.on_disk && !node.in_ram && !node.resident && node.excerpt.empty());
  }
}

}  // namespace
}  // namespace hearth::explain
