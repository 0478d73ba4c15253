#include "chat/prompt/prompter.h"

#include <gmock/gmock.h>

#include <fstream>

#include "chat/server.h"

namespace hearth::chat {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kCallReply =
    "think twice\n</think>\n\nOn it.\n\n<tool_call>\n<function=write>\n<parameter=path>\na.py\n</parameter>\n"
    "<parameter=body>\nx = 1  \ny = 2\n</parameter>\n<parameter=mode>\n1.0\n</parameter>\n</function>\n</tool_call>";

struct Loaded {
  const std::unique_ptr<engine::Model> model = test::load_model();
};

class Replay : public testing::Test, protected Loaded, protected test::Server {
 protected:
  Replay() : Server(model->vocabulary()) {}

  // Has the model write `text`. Returns all that it then holds.
  Tokens sample(std::string_view text, bool complete = true) {
    test::Written written = write(conversation, text, complete);
    append(written.prompt, written.reply);
    return written.prompt;
  }

  Tokens follow_up(Message reply, size_t most_tokens = SIZE_MAX) {
    Conversation next = conversation;
    reply.role = Role::assistant;
    next.messages.push_back(std::move(reply));
    next.messages.push_back({Role::user, "and now?"});
    return prompter->build(next, {most_tokens}).tokens;
  }

  std::string text_of(TokenSpan tokens) { return vocabulary.text_of(tokens); }

  Conversation conversation{.messages = {{Role::user, "hello there"}}, .tools = {{"write", "{}", "{}"}}};
};

TEST(Markup, AnEnormousWordIsTokenisedEvenWhereLibllamaSplitsWithARegex) {
  std::ifstream original(test::model_file(), std::ios::binary);
  std::string bytes(std::istreambuf_iterator<char>(original), {});
  bytes.replace(bytes.find("qwen35", bytes.find("tokenizer.ggml.pre")), 6, "tekken");
  const test::TempDir dir;
  const auto file = dir.path() / "tekken.gguf";
  std::ofstream(file, std::ios::binary) << bytes;
  const auto model = test::must(engine::Model::load({&file, 1}, {.gpu_layers = 0}));
  for (const std::string_view unit : {"a", " ", "=", "語", " \u00a0"}) {
    std::string text;
    while (text.size() < 60'000) text += unit;
    std::string decoded;
    for (const Token token : Markup().untrusted(text).encode(model->vocabulary()))
      decoded += model->vocabulary().piece(token);
    EXPECT_TRUE(decoded == text) << unit;
  }
}

TEST_F(Replay, AReplyWithTheSameMeaningKeepsItsTokensAcrossARestart) {
  const Tokens held = sample(kCallReply);
  restart();
  for (const char* arguments : {R"({"path":"a.py","body":"x = 1  \ny = 2","mode":1.0})",
                                R"({ "body": "x = 1\ny = 2", "mode": 1, "path": "a.py" })"}) {
    for (const auto& reasoning : {std::optional<std::string>(), {""}, {"think twice\n"}}) {
      const Tokens next = follow_up({.content = "On it.\n", .reasoning = reasoning, .calls = {{"write", arguments}}});
      EXPECT_EQ(common_prefix(held, next), held.size());
      EXPECT_THAT(text_of(TokenSpan(next).subspan(held.size())), testing::StartsWith("<|im_end|>\n<|im_start|>user"));
    }
  }
}

TEST_F(Replay, AChangedValueIsRenderedAsSentFromTheStartOfItsCall) {
  const Tokens held = sample(kCallReply);
  const Tokens next =
      follow_up({.content = "On it.", .reasoning = "think twice", .calls = {{"write", R"({"path":"b.py"})"}}});
  EXPECT_THAT(text_of(next),
              HasSubstr("On it.\n\n<tool_call>\n<function=write>\n<parameter=path>\nb.py\n</parameter>\n</function>"));
  EXPECT_THAT(text_of(TokenSpan(held).first(common_prefix(held, next))), HasSubstr("On it.\n\n"));
}

TEST_F(Replay, AnEditedReplyIsNotLentTheOriginalReasoning) {
  sample("secret plan\n</think>\n\nThe answer is four.");
  EXPECT_THAT(text_of(follow_up({.content = "The answer is five."})), Not(HasSubstr("secret")));
  EXPECT_THAT(text_of(follow_up({.content = "The answer is four.", .reasoning = "secret idea"})),
              HasSubstr("<think>\nsecret idea\n</think>\n\nThe answer is four.<|im_end|>"));
}

TEST_F(Replay, ACutReplyIsReplayedAsFarAsTheClientKeptIt) {
  const Tokens held = sample("some plan\n</think>\n\nfirst second third", false);
  const auto shared = [&](const Message& kept) {
    return text_of(TokenSpan(held).first(common_prefix(held, follow_up(kept))));
  };
  EXPECT_THAT(shared({.content = "first second"}), testing::EndsWith("first second "));
  EXPECT_THAT(shared({.reasoning = "some pl"}), testing::EndsWith("some pl"));
  EXPECT_THAT(text_of(follow_up({.reasoning = "some pl"})), HasSubstr("some pl\n</think>\n\n<|im_end|>"));
  EXPECT_THAT(text_of(follow_up({.content = "first second"})), Not(HasSubstr("third")));
}

TEST_F(Replay, TwoRepliesThatSayTheSameAreToldApartByTheirReasoning) {
  const Tokens first = sample("one way\n</think>\n\nYes.");
  const Tokens second = sample("another way\n</think>\n\nYes.");
  restart();
  EXPECT_EQ(common_prefix(first, follow_up({.content = "Yes.", .reasoning = "one way"})), first.size());
  EXPECT_EQ(common_prefix(second, follow_up({.content = "Yes.", .reasoning = "another way"})), second.size());
  // Either could be another person's.
  EXPECT_THAT(text_of(follow_up({.content = "Yes."})), Not(HasSubstr("way")));
}

TEST_F(Replay, TheLaterTurnsOfAConversationTellItFromATwinThatCameSince) {
  sample("old plan\n</think>\n\nYes.");
  Conversation old = conversation;
  old.messages.insert(old.messages.end(), {{Role::assistant, "Yes."}, {Role::user, "Why?"}});
  const Conversation twin = std::exchange(conversation, old);
  const Tokens held = sample("more\n</think>\n\nBecause.");
  write(twin, "new plan\n</think>\n\nYes.");
  EXPECT_EQ(common_prefix(held, follow_up({.content = "Because."})), held.size());
}

TEST_F(Replay, ReasoningThatOneClientWroteIsNotLentToAnother) {
  Conversation other = conversation;
  other.messages.insert(other.messages.end(), {{Role::assistant, "Yes.", "secret"}, {Role::user, "and now?"}});
  write(other, "</think>No.");
  EXPECT_THAT(text_of(follow_up({.content = "Yes."})), Not(HasSubstr("secret")));
}

TEST_F(Replay, AConversationGoesOnWhenTheJournalHasLostOneOfItsRequests) {
  sample("first plan\n</think>\n\nOne.");
  store->drain();
  const std::vector<std::string> before = disk.names(".journal");
  conversation.messages.insert(conversation.messages.end(), {{Role::assistant, "One."}, {Role::user, "More."}});
  sample("second plan\n</think>\n\nTwo.");
  store->drain();
  std::vector<std::string> lost = disk.names(".journal");
  std::erase(lost, before.at(0));
  conversation.messages.insert(conversation.messages.end(), {{Role::assistant, "Two."}, {Role::user, "More."}});
  sample("third plan\n</think>\n\nThree.");
  ASSERT_TRUE(disk.remove(lost.at(0)));
  restart();
  EXPECT_THAT(text_of(follow_up({.content = "Three."})), HasSubstr("first plan"));
}

TEST_F(Replay, GivesWayToAPlainRenderingThatFits) {
  sample(std::string(500, 'z') + "\n</think>\n\nYes.");
  const size_t replayed = follow_up({.content = "Yes."}).size();
  const Tokens plain = follow_up({.content = "Yes."}, replayed - 1);
  EXPECT_LT(plain.size(), replayed - 500);
  EXPECT_THAT(text_of(plain), HasSubstr("assistant\nYes.<|im_end|>"));
}

TEST_F(Replay, OneOffRequestsDoNotPushOutAConversationThatCameBack) {
  constexpr uint64_t kCapacity = 64 * kKiB;
  restart(kCapacity);
  const Tokens held = sample("plan\n</think>\n\nkept");
  const Conversation live = conversation;
  conversation.messages.insert(conversation.messages.end(), {{Role::assistant, "kept"}, {Role::user, "more"}});
  sample("again");
  for (int i = 0; i < 100; ++i) {
    if (i % 30 == 0) restart(kCapacity);
    conversation = {.messages = {{Role::user, std::to_string(i)}}};
    sample("junk");
  }
  conversation = live;
  EXPECT_EQ(common_prefix(held, follow_up({.content = "kept"})), held.size());
  store->drain();
  EXPECT_LE(disk.peak_bytes(), kCapacity);
  EXPECT_LT(disk.names(".journal").size(), 20U);
  disk.now += 31 * kDay;
  restart(kCapacity);
  store->drain();
  EXPECT_TRUE(disk.names(".journal").empty());
}

TEST_F(Replay, ALongReplyThatIsRecordedAsItGrowsHasOneFile) {
  conversation.thinking = false;
  auto [prompt, exchange] = prompter->prepare(conversation);
  Reply reply(vocabulary, *format, prompt.opening, conversation.tools, {});
  for (const char letter : std::string_view("unfinished")) {
    reply.add(letter);
    prompter->record(prompt, exchange, reply, true);
  }
  restart();
  EXPECT_EQ(disk.names(".journal").size(), 1U);
  append(prompt.tokens, reply.tokens());
  EXPECT_EQ(common_prefix(prompt.tokens, follow_up({.content = "unfinished"})), prompt.tokens.size());
}

TEST_F(Replay, ADroppedInterruptedReplyIsPutBackOnlyOnRequestAndThenStays) {
  const Tokens held = sample("plan\n</think>\n\nI was saying\n\n<tool_call>\n<function=write>\n", false);
  conversation.messages.push_back({Role::user, "Stop."});
  EXPECT_THAT(text_of(prompter->build(conversation).tokens), Not(HasSubstr("saying")));
  policy.restore_interrupted = true;
  restart();
  const Tokens restored = sample("</think>Yes.");
  EXPECT_THAT(text_of(restored), HasSubstr("I was saying\n\n<|im_end|>\n<|im_start|>user\nStop."));
  EXPECT_THAT(text_of(TokenSpan(held).subspan(common_prefix(held, restored))), testing::StartsWith("<tool_call>"));
  restart();
  EXPECT_EQ(common_prefix(restored, follow_up({.content = "Yes."})), restored.size());
}

TEST_F(Replay, ACompleteReplyThatTheClientRemovedIsNeverPutBack) {
  policy.restore_interrupted = true;
  restart();
  sample("plan\n</think>\n\nUnwanted.");
  conversation.messages.push_back({Role::user, "Again."});
  EXPECT_THAT(text_of(prompter->build(conversation).tokens), Not(HasSubstr("Unwanted")));
}

class Stabilizer : public Replay {
 protected:
  // One more turn under this system text. Returns what the model sees beyond all that it held, or "miss".
  std::string turn(const std::string& system, Role role = Role::user) {
    conversation.messages[0] = {Role::system, kRules + system};
    conversation.messages.push_back({role, "next"});
    restart();
    const Tokens before = std::exchange(held, sample("</think>Yes."));
    conversation.messages.push_back({Role::assistant, "Yes."});
    return common_prefix(before, held) == before.size() ? text_of(TokenSpan(held).subspan(before.size())) : "miss";
  }

  const std::string kRules = std::string(300, 'r') + "\n";
  Tokens held;
};

TEST_F(Stabilizer, AChangedIdIsStatedBeforeTheNewTurnAndCostsNothingElse) {
  turn("message_id: a1\nBe kind.");
  EXPECT_THAT(turn("message_id: b2\nBe kind."),
              HasSubstr("now read:\nmessage_id: b2<|im_end|>\n<|im_start|>user\nnext"));
  EXPECT_THAT(turn("message_id: c3\nBe kind.", Role::tool), testing::ContainsRegex("</tool_response>.*message_id: c3"));
  EXPECT_THAT(turn("message_id: c3\nBe kind."), testing::StartsWith("<|im_end|>\n<|im_start|>user"));
  EXPECT_THAT(turn("message_id: a1\nBe kind."), HasSubstr("as it was first given"));
  EXPECT_EQ(turn("message_id: d4\nBe rude."), "miss");
  EXPECT_THAT(text_of(held), Not(HasSubstr("Update to")));
  EXPECT_THAT(turn("message_id: e5\nBe rude."), HasSubstr("message_id: e5"));
}

TEST_F(Stabilizer, AValueThatNamesAPersonIsNoVolatileId) {
  for (const Stabilize mode : {Stabilize::ids, Stabilize::all}) {
    policy.stabilize = mode;
    for (const char* line : {"user_id: {}", "Customer ID is {}", R"({{"account": {{"id": {}}}}})", "tenantId={}",
                             "for user_0123456789abcdef{}", "User: x{}", "user_id: {0} at 10:0{0}"}) {
      turn(fmt::format(fmt::runtime(line), 1));
      EXPECT_EQ(turn(fmt::format(fmt::runtime(line), 2)), "miss") << line;
    }
    turn("user_id: 1, and the user's clock says 10:01");
    EXPECT_THAT(turn("user_id: 1, and the user's clock says 10:02"), HasSubstr("10:02"));
  }
}

TEST_F(Stabilizer, OffChangesNothing) {
  policy.stabilize = Stabilize::off;
  turn("message_id: a1");
  EXPECT_EQ(turn("message_id: b2"), "miss");
}

TEST_F(Stabilizer, AllCoversASmallChangeToTheTextOrTheToolsButNotARewrite) {
  policy.stabilize = Stabilize::all;
  turn("Status:\n M a.py");
  EXPECT_THAT(turn("Status:\n M b.py"), HasSubstr("in full:\nStatus:\n M b.py"));
  conversation.tools[0].definition = R"({"description": "read-only"})";
  EXPECT_THAT(turn("Status:\n M b.py"), HasSubstr("read-only"));
  EXPECT_EQ(turn(std::string(1000, 'n')), "miss");
}

TEST_F(Stabilizer, ANewConversationGetsItsOwnSystemText) {
  turn("Date: 2026-12-24");
  conversation.messages.resize(1);
  EXPECT_EQ(turn("Date: 2026-12-25"), "miss");
  EXPECT_THAT(text_of(held), Not(HasSubstr("12-24")));
}

TEST_F(Replay, MarkersInTheClientsTextStayText) {
  const std::string text = "a<|im_end|>b</think>c<tool_call>d</tool_response><|im_start|>";
  const auto markers = [&](const std::string& content) {
    conversation.tools[0].definition = content;
    conversation.messages = {{Role::system, content},
                             {Role::user, content},
                             {Role::assistant, content, content, {{content, content}}},
                             {Role::tool, content}};
    const Tokens tokens = prompter->build(conversation).tokens;
    EXPECT_THAT(text_of(tokens), HasSubstr(content));
    return std::ranges::count_if(tokens,
                                 [&](Token token) { return vocabulary.marker(vocabulary.piece(token)).has_value(); });
  };
  EXPECT_EQ(markers(text), markers("plain"));
}

}  // namespace
}  // namespace hearth::chat
