// tests/fixtures/store-v* hold stores in each format, which every later release must open whole. Never rewrite them.
// Their state is a pattern and not a model's, so that it does not depend on libllama.
#include <gmock/gmock.h>

#include "cache/rig.h"
#include "chat/format/qwen.h"
#include "chat/prompt/prompter.h"
#include "support/spelled_reply.h"
#include "support/tiny_model.h"

namespace hearth::test {
namespace {

using chat::Role;

class StoreFixture : public testing::TestWithParam<const char*> {
 protected:
  void open(const std::filesystem::path& folder) {
    store.emplace(store::Options{.cache_dir = folder, .min_free = 0, .expiry = 0});
    journal.emplace(*store, kMiB).load();
    cache.emplace(*store, cache::Config{{1, 1}, kLayout, kGiB}).load();
    prompter.emplace(model->vocabulary(), *format, *journal);
  }

  void open_copy(const char* name) {
    std::filesystem::copy(std::filesystem::path(HEARTH_FIXTURES) / name, dir.path(),
                          std::filesystem::copy_options::recursive);
    open(dir.path());
  }

  const TempDir dir;
  const std::unique_ptr<engine::Model> model = load_model();
  const std::unique_ptr<chat::Format> format = chat::make_qwen_format(chat::QwenVersion::v3_5, false);
  std::optional<store::Store> store;
  std::optional<chat::Journal> journal;
  std::optional<cache::Cache> cache;
  std::optional<chat::Prompter> prompter;

  const Tokens trunk = text(1, 60);
  const Tokens branch = text(2, 20, text(1, 30));
  chat::Conversation conversation{.messages = {{Role::system, "Be brief. Date: 2026-01-01"}, {Role::user, "Hello"}}};
  const std::vector<std::string> items = {"first", "second"};
  const Tokens sampled = {'h', 'e', 'y', ' ', 'y', 'o', 'u'};
};

TEST_P(StoreFixture, OpensWhole) {
  open_copy(GetParam());
  EXPECT_EQ(cache->verify(), 0U);
  EXPECT_THAT(cache->stats().rejects, testing::Each(0U));
  for (const Tokens& tokens : {trunk, branch}) {
    ASSERT_EQ(cache->for_group(Group::everyone()).match(tokens).position, tokens.size());
    FakeSequence sequence(tokens);
    EXPECT_TRUE(restore_whole(*cache, tokens, 0, sequence));
  }

  // Whole, and cut short. Where records have owners, three bytes are too few to show whose reply it is.
  for (const size_t kept : {7, GetParam() == std::string_view("store-v1") ? 3 : 7}) {
    conversation.messages.resize(2);
    Tokens expected = prompter->build(conversation).tokens;
    append(expected, TokenSpan(sampled).first(kept));
    conversation.messages.push_back({Role::assistant, std::string("hey you").substr(0, kept)});
    const auto [prompt, exchange] = prompter->prepare(conversation);
    EXPECT_EQ(common_prefix(prompt.tokens, expected), expected.size());
    EXPECT_EQ(exchange.turns.size(), kept == 7 ? 0U : 1U);
  }
  conversation.messages[0].content = "Be brief. Date: 2026-01-02";
  EXPECT_EQ(prompter->build(conversation).stabilized.lines, 1U);
  EXPECT_EQ(journal->find_response("resp_1", PersonId::anyone()), items);
}

TEST_P(StoreFixture, ItsConversationGoesOnAndIsLentToNoOther) {
  open_copy(GetParam());
  Tokens held = prompter->build(conversation).tokens;
  append(held, sampled);
  conversation.messages.push_back({Role::assistant, "hey you"});
  for (const char* day : {"02", "03", "04"}) {
    conversation.messages[0].content = fmt::format("Be brief. Date: 2026-01-{}", day);
    conversation.messages.push_back({Role::user, "More"});
    auto [prompt, exchange] = prompter->prepare(conversation);
    EXPECT_EQ(common_prefix(held, prompt.tokens), held.size()) << day;
    chat::Reply reply(model->vocabulary(), *format, chat::Opening::content, {}, {});
    conversation.messages.push_back(spell("so be it", true, model->vocabulary(), reply));
    prompter->record(prompt, exchange, reply);
    append(held = prompt.tokens, reply.tokens());
  }
  conversation.messages.resize(3);
  conversation.messages[2].content = "Welcome to the shop.";
  EXPECT_EQ(prompter->build(conversation).stabilized.lines, 0U);
}

INSTANTIATE_TEST_SUITE_P(Version1, StoreFixture, testing::Values("store-v1", "store-v1-owners"));
INSTANTIATE_TEST_SUITE_P(Version2, StoreFixture, testing::Values("store-v2"));

class NewFixture : public StoreFixture {};

// Writes the fixture for a new format version: HEARTH_NEW_FIXTURE=DIR scheduler_test --gtest_also_run_disabled_tests
TEST_F(NewFixture, DISABLED_Write) {
  open(env("HEARTH_NEW_FIXTURE").value());
  for (const Tokens& tokens : {trunk, branch}) {
    FakeSequence sequence(tokens);
    cache::Lease lease;
    cache->for_group(Group::everyone()).save(tokens, Retention::turn, sequence, lease);
  }
  cache->flush(cache::Flush::all);
  auto [prompt, exchange] = prompter->prepare(conversation);
  chat::Reply reply(model->vocabulary(), *format, chat::Opening::content, {}, {});
  for (const Token token : sampled) reply.add(token);
  reply.finish(true);
  prompter->record(prompt, exchange, reply);
  journal->keep_response("resp_1", items, {});
  cache->settle();
  EXPECT_EQ(store->usage().write_failures, 0U);
}

}  // namespace
}  // namespace hearth::test
