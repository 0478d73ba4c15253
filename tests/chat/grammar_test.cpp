#include "chat/schema/grammar.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "chat/format/qwen_reply.h"
#include "chat/json_text.h"
#include "engine/grammar.h"
#include "support/tiny_model.h"

namespace hearth::chat {
namespace {

using testing::HasSubstr;

Json refer_to(const std::string& name) { return {{"$ref", "#/$defs/" + name}}; }
Json any_of(const std::vector<Json>& alternatives) { return {{"anyOf", alternatives}}; }
Json list_of(const Json& items) { return {{"type", "array"}, {"items", items}}; }

Json object(const std::vector<std::pair<std::string, Json>>& required) {
  Json schema = {{"type", "object"}};
  for (const auto& [name, member] : required) {
    schema["properties"][name] = member;
    schema["required"].push_back(name);
  }
  return schema;
}

// The root is the definition "0".
Json defining(const std::vector<Json>& definitions) {
  Json schema = refer_to("0");
  for (size_t i = 0; i < definitions.size(); ++i) schema["$defs"][std::to_string(i)] = definitions[i];
  return schema;
}

class Schemas : public testing::Test {
 protected:
  static std::string refusal(const Json& schema) {
    const auto grammar = write_grammar({.json_schema = schema.dump()});
    return grammar ? "" : grammar.error().message;
  }

  // Whether libllama, fed a byte at a time, takes all of `text` and then the end.
  bool allows(const Json& schema, std::string_view text) const {
    const Gbnf written = test::must(write_grammar({.json_schema = schema.dump()}));
    engine::Grammar grammar = test::must(engine::Grammar::parse(model->vocabulary(), written.text));
    for (const unsigned char byte : text) {
      if (!grammar.allows(byte)) return false;
      grammar.accept(byte);
    }
    return grammar.allows(model->vocabulary().eos());
  }

  const std::unique_ptr<engine::Model> model = test::load_model();
};

TEST_F(Schemas, AlternativesThatMultiplyAsTheyNestAreRefused) {
  Json bounded = list_of(refer_to("0"));
  bounded["maxItems"] = 9;
  EXPECT_THAT(refusal(defining({any_of({list_of(refer_to("0")), bounded})})), HasSubstr("can apply at once"));

  const auto node = [](const char* tag) { return object({{"next", refer_to("0")}, {"tag", {{"const", tag}}}}); };
  const Json late_tags = defining({any_of({node("a"), node("b"), {{"type", "null"}}})});
  EXPECT_THAT(refusal(late_tags), HasSubstr("can apply at once"));
  Json parameters = object({{"tree", refer_to("0")}});
  parameters["$defs"] = late_tags["$defs"];
  EXPECT_FALSE(
      write_grammar({.calls = {{"plant", "", parameters.dump()}}, .call_grammar = kQwenReplySyntax.call_grammar}));

  const auto levels = [](int count) {
    std::vector<Json> definitions;
    for (int i = 1; i <= count; ++i)
      definitions.push_back(any_of({list_of(refer_to(std::to_string(i))), list_of(refer_to(std::to_string(i)))}));
    definitions.push_back({{"type", "null"}});
    return defining(definitions);
  };
  EXPECT_TRUE(allows(levels(4), "[[[[null]]]]"));
  EXPECT_THAT(refusal(levels(13)), HasSubstr("can apply at once"));
}

TEST_F(Schemas, ValuesThatMayBeAnythingCountForEachWayInWhichTheyBegin) {
  EXPECT_EQ(refusal(any_of(std::vector<Json>(100, {{"type", "array"}}))), "");
  EXPECT_THAT(refusal(any_of(std::vector<Json>(4000, {{"type", "array"}}))), HasSubstr("can apply at once"));
}

TEST_F(Schemas, ToolsOfOneNameAreFollowedOnce) {
  const Tool tool = {"run", "", object({{"text", Json::object()}}).dump()};
  EXPECT_EQ(
      test::must(write_grammar({.calls = std::vector<Tool>(100, tool), .call_grammar = kQwenReplySyntax.call_grammar}))
          .text,
      test::must(write_grammar({.calls = {tool}, .call_grammar = kQwenReplySyntax.call_grammar})).text);
}

TEST_F(Schemas, RecursiveUnionsThatCanBeToldApartAreEnforced) {
  std::vector<Json> operators = {{{"type", "integer"}}, object({{"not", refer_to("0")}})};
  for (int i = 0; i < 200; ++i) {
    operators.push_back(object({{"op", {{"const", i}}}, {"left", refer_to("0")}, {"right", list_of(refer_to("0"))}}));
  }
  const Json expression = defining({any_of(operators)});
  EXPECT_TRUE(allows(expression, R"({"op":7,"left":{"not":{"op":199,"left":1,"right":[]}},"right":[2]})"));
  EXPECT_FALSE(allows(expression, R"({"op":200,"left":1,"right":[]})"));

  const Json described = {{"allOf", {refer_to("0")}}, {"description", "A child."}};
  EXPECT_TRUE(allows(defining({object({{"children", list_of(described)}})}), R"({"children":[{"children":[]}]})"));
}

TEST_F(Schemas, ASmallSchemaThatStandsForAHugeOneIsRefused) {
  std::vector<Json> doubling;
  for (int i = 1; i <= 60; ++i) doubling.push_back(any_of({refer_to(std::to_string(i)), refer_to(std::to_string(i))}));
  doubling.push_back({{"type", "null"}});
  EXPECT_THAT(refusal(defining(doubling)), HasSubstr("too large"));

  Json copied = object({{"text", {{"const", std::string(100'000, 'x')}}}});
  copied["anyOf"] = std::vector<Json>(1000, Json::object());
  EXPECT_THAT(refusal(copied), HasSubstr("too large"));

  std::vector<std::pair<std::string, Json>> members;
  members.reserve(1025);
  for (int i = 0; i < 1024; ++i) members.emplace_back(std::to_string(i), Json::object());
  EXPECT_EQ(refusal(object(members)), "");
  members.emplace_back("last", Json::object());
  EXPECT_THAT(refusal(object(members)), HasSubstr("over 1024 members"));
}

TEST_F(Schemas, BoundsThatWouldSwellTheGrammarGoUnenforced) {
  const auto unenforced = [](size_t strings, uint64_t length) {
    const Json schema = {{"type", "array"},
                         {"prefixItems", std::vector<Json>(strings, {{"type", "string"}, {"maxLength", length}})}};
    return test::must(write_grammar({.json_schema = schema.dump()})).unenforced;
  };
  EXPECT_THAT(unenforced(50, 1000), testing::IsEmpty());
  EXPECT_THAT(unenforced(500, 1000), testing::ElementsAre("maxLength"));
  EXPECT_THAT(unenforced(1, UINT64_MAX), testing::ElementsAre("maxLength"));
}

}  // namespace
}  // namespace hearth::chat
