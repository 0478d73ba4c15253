// Whatever other conversations do, a conversation's prompt is what it would be alone on the server.
#include <gmock/gmock.h>

#include <deque>
#include <random>

#include "chat/server.h"
#include "explain/divergence.h"

namespace hearth::chat {
namespace {

// How a client can be told from the others. They all ask the same things, and get much the same replies.
enum class Mark { user_field, conversation_id, user_in_system, call_ids, returned_reasoning, nothing };

// One seeded client. The same seed sends the same requests to any server.
class Person {
 public:
  Person(Mark mark, unsigned number, unsigned seed)
      : mark_(mark),
        number_(number),
        reminds_((seed + number) % 3 != 0),
        random_(seed * 100 + number),
        conversation_{.tools = {{"read", "{}", "{}"}}} {
    const Hash own{number, number};
    if (mark == Mark::user_field) conversation_.caller.user = own;
    if (mark == Mark::conversation_id) conversation_.caller.conversation = own;
    conversation_.messages = {{Role::system}};
    if (seed % 2 == 0) conversation_.messages.push_back({Role::assistant, "Welcome."});
    conversation_.messages.push_back({Role::user, "hi"});
  }

  // In all that is private to this person, and in nothing else.
  std::string tag() const { return fmt::format("p{}x", number_); }

  // Sends a request, takes its reply, and prepares the next. Returns the prompt.
  Tokens step(test::Server& server) {
    std::vector<Message>& messages = conversation_.messages;
    messages[0].content = fmt::format("{}\nmessage_id: {}{}\nTime: 10:0{}\n{}", std::string(300, 'r'), tag(), below(2),
                                      below(2), mark_ == Mark::user_in_system ? "user_id: " + tag() : "");
    const bool calls = mark_ == Mark::call_ids || below(3) == 0;
    const bool interrupted = below(5) == 0;
    // A later word tells this attempt from a regenerated one.
    const std::string script =
        fmt::format("{} plan {}\n</think>\n\nHere is what I found out about that{}", tag(), ++attempts_,
                    calls ? ":\n\n<tool_call>\n<function=read>\n</function>\n</tool_call>" : ".");
    // Some agents add a reminder to the newest message, and take it out again.
    Conversation request = conversation_;
    if (reminds_ && messages.back().role == Role::user) {
      request.messages.back().content += "<system-reminder>" + tag() + "</system-reminder>";
    }
    const test::Written written = server.write(request, script, !interrupted);

    Message reply = written.message;
    if (mark_ != Mark::returned_reasoning) reply.reasoning.reset();
    if (mark_ != Mark::call_ids) std::ranges::for_each(reply.calls, [](ToolCall& call) { call.id.clear(); });
    if (interrupted && mark_ != Mark::call_ids && below(2) == 0) reply = {Role::assistant, "Here is", reply.reasoning};
    const size_t move = below(8);
    if (move == 0) return written.prompt;  // regenerates
    if (move != 1 || !interrupted) messages.push_back(reply);
    messages.push_back({messages.back().calls.empty() ? Role::user : Role::tool, below(4) == 0 ? "why?" : "go on"});
    if (move == 2 && messages.size() > 5) {
      messages.resize(messages.size() - 2);
      if (messages.back().role == Role::assistant) messages.push_back({Role::user});
      messages.back().content = "edited";
    }
    return written.prompt;
  }

 private:
  size_t below(size_t limit) { return random_() % limit; }

  Mark mark_;
  unsigned number_;
  bool reminds_;
  std::mt19937 random_;
  Conversation conversation_;
  size_t attempts_ = 0;
};

class Neighbours : public testing::TestWithParam<Mark> {};

TEST_P(Neighbours, ChangeNoPromptOfAConversationThatCanBeToldFromThem) {
  constexpr unsigned kPeople = 3;
  const auto model = test::load_model();
  const engine::Vocabulary& vocabulary = model->vocabulary();
  size_t lent = 0;
  size_t noted = 0;
  size_t reminded = 0;
  for (unsigned seed = 0; seed < 32U * test::effort(); ++seed) {
    SCOPED_TRACE(seed);
    const PromptPolicy policy{.stabilize = static_cast<Stabilize>(seed / 2 % 4),
                              .restore_interrupted = seed / 8 % 2 == 1};
    test::Server shared(vocabulary, policy);
    std::vector<Person> together;
    std::vector<Person> alone;
    std::deque<test::Server> own;
    for (unsigned number = 1; number <= kPeople; ++number) {
      together.emplace_back(GetParam(), number, seed);
      alone.emplace_back(GetParam(), number, seed);
      own.emplace_back(vocabulary, policy);
    }
    std::mt19937 random(seed);
    for (int step = 0; step < 24; ++step) {
      // Everyone opens first. Until a twin's own request has been seen, nothing could tell it from a regeneration.
      const size_t who = step < std::ssize(together) ? step : random() % kPeople;
      if (random() % 8 == 0) shared.restart();
      const Tokens prompt = together[who].step(shared);
      const std::string text = vocabulary.text_of(prompt);
      for (const Person& other : together) {
        if (&other == &together[who]) continue;
        ASSERT_THAT(text, testing::Not(testing::HasSubstr(other.tag())));
      }
      lent += text.find(" plan ") != std::string::npos ? 1 : 0;
      noted += text.find("Update to") != std::string::npos ? 1 : 0;
      reminded += text.find("<system-reminder>") != text.rfind("<system-reminder>") ? 1 : 0;
      // Where nothing tells them apart, the prompt is the client's own text, which alone it need not be.
      if (GetParam() == Mark::nothing) continue;
      const Tokens expected = alone[who].step(own[who]);
      ASSERT_EQ(text, vocabulary.text_of(expected));
      ASSERT_EQ(prompt, expected);
    }
  }
  if (GetParam() == Mark::nothing) return;
  EXPECT_GT(lent, 100U);
  EXPECT_GT(noted, 100U);
  EXPECT_GT(reminded, 10U);
}

INSTANTIATE_TEST_SUITE_P(Seeded, Neighbours,
                         testing::Values(Mark::user_field, Mark::conversation_id, Mark::user_in_system, Mark::call_ids,
                                         Mark::returned_reasoning, Mark::nothing));

TEST(Neighbours, AnExplanationQuotesItsOwnConversationAndNotANewerOneLikeIt) {
  const auto model = test::load_model();
  test::Server server(model->vocabulary());
  const auto fact = [](std::string_view name) { return fmt::format("{} is my dog. {}", name, std::string(200, 'w')); };
  const auto talk = [&](std::string_view name) {
    Conversation conversation;
    for (const std::string& question : {std::string("Hello"), fact(name), std::string("More")}) {
      conversation.messages.push_back({Role::user, question});
      const std::string script =
          fmt::format("{}\n</think>\n\nYes, {}.", question == "More" ? fact(name) : "Hm", question.size());
      conversation.messages.push_back(server.write(conversation, script).message);
    }
    conversation.messages.push_back({Role::user, "And then?"});
    return conversation;
  };
  Conversation mine = talk("Rex");
  talk("Max");

  mine.messages[2].content = fact("Bob");
  const auto found = explain::find_divergence(server.prompter->build(mine), 0, *server.journal, model->vocabulary());
  ASSERT_TRUE(found);
  EXPECT_THAT(found->changes[0].before, testing::StartsWith("Rex"));
}

TEST(Neighbours, AnExplanationNeverQuotesTheReasoningBehindAnothersEqualReply) {
  const auto model = test::load_model();
  test::Server server(model->vocabulary());
  const auto talk = [&](uint64_t user, std::string_view thought, int turns) {
    Conversation conversation{.caller = {.user = {user, user}}};
    for (int turn = 0; turn < turns; ++turn) {
      conversation.messages.push_back({Role::user, fmt::format("Question {}", turn)});
      const std::string script = fmt::format("{}\n</think>\n\nThe answer to that is {}.", thought, turn);
      conversation.messages.push_back(server.write(conversation, script).message);
    }
    conversation.messages.push_back({Role::user, "And then?"});
    return conversation;
  };
  Conversation mine = talk(1, "my own thought", 4);
  talk(2, "a private thought", 2);

  mine.messages.erase(mine.messages.begin() + 3);
  const auto found = explain::find_divergence(server.prompter->build(mine), 0, *server.journal, model->vocabulary());
  ASSERT_TRUE(found);
  EXPECT_THAT(found->changes[0].before, testing::StartsWith("my own thought"));
}

}  // namespace
}  // namespace hearth::chat
