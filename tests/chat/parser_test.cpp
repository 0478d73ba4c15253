#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "chat/parsed.h"

namespace hearth::chat {
namespace {

const std::vector<Tool> kTools = {{"run", "", R"({"properties": {
    "text": {"type": "string"}, "flag": {"type": "boolean"}, "count": {"type": "integer"},
    "maybe": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "list": {"$ref": "#/$defs/list"},
    "loop": {"$ref": "#/properties/loop"}}, "$defs": {"list": {"type": "array"}}, "required": ["text"]})"}};

using test::Feeding;
using test::summary;

Message parse(std::string_view text, const Feeding& feeding = {}) {
  return test::parsed(text, kTools, feeding).message();
}

std::string call(std::initializer_list<std::pair<std::string, std::string>> parameters) {
  std::string text = "<tool_call>\n<function=run>\n";
  for (const auto& [key, value] : parameters) text += fmt::format("<parameter={}>\n{}\n</parameter>\n", key, value);
  return text + "</function>\n</tool_call>";
}

std::string arguments(std::string_view text) { return parse(text).calls.at(0).arguments; }

TEST(ReplyParser, SplitsReasoningContentAndParallelCalls) {
  const std::string text = "plan\n</think>\n\n  Sure.\n\n" + call({{"text", "a"}}) + "\n" + call({});
  EXPECT_EQ(summary(parse(text, {.thinking = true})), R"(plan|  Sure.|run{"text":"a"}|run{})");
}

TEST(ReplyParser, TheSchemaDecidesAValuesTypeAndAMisfitStaysText) {
  EXPECT_EQ(arguments(call({{"flag", "True"}, {"count", "soon"}, {"text", "007"}})),
            R"({"flag":true,"count":"soon","text":"007"})");
  EXPECT_EQ(arguments(call({{"maybe", "None"}, {"list", "[1, 2]"}, {"count", "1.5"}, {"loop", "3"}, {"new", "x"}})),
            R"({"maybe":null,"list":[1, 2],"count":"1.5","loop":3,"new":"x"})");
  EXPECT_EQ(arguments(call({{"maybe", "12"}, {"text", "true"}})), R"({"maybe":"12","text":"true"})");
}

TEST(ReplyParser, AValueKeepsItsWhiteSpaceAndAnyTagsInIt) {
  for (const std::string value : {"\tgo()\n  stop()\n", "", "\n", "a </parameter> b", "x</parameter></function>y",
                                  "a\n</parameter>\nb", "</tool_call> <think>", "\"\\"}) {
    EXPECT_EQ(Json::parse(arguments(call({{"text", value}, {"count", "1"}}))), Json({{"text", value}, {"count", 1}}));
  }
}

TEST(ReplyParser, ToleratesACallOnOneLineOrWithTagsLeftOut) {
  EXPECT_EQ(arguments("<tool_call><function=run><parameter=count>1</parameter></function></tool_call>"),
            R"({"count":1})");
  EXPECT_EQ(arguments("<tool_call>\n<function=run>\n<parameter=text>\na\n</parameter>\n</tool_call>"),
            R"({"text":"a"})");
  EXPECT_EQ(arguments("<tool_call>\n<function=run>\n<parameter=text>\na\n"), R"({"text":"a"})");
}

TEST(ReplyParser, WhatIsNotACallStaysText) {
  EXPECT_EQ(summary(parse("Use <tool_call> tags, and </think>.")), "|Use <tool_call> tags, and </think>.");
}

TEST(ReplyParser, ACallInsideReasoningCountsOnlyIfTheReplyEndsWithIt) {
  const std::string draft = call({{"count", "1"}});
  EXPECT_EQ(summary(parse("so\n" + draft + "\n", {.thinking = true})), R"(so||run{"count":1})");
  EXPECT_EQ(summary(parse("so " + draft + "\n</think>\n\n" + call({{"count", "2"}}), {.thinking = true})),
            "so " + draft + R"(||run{"count":2})");
  EXPECT_TRUE(parse(draft + " no", {.thinking = true}).calls.empty());
}

TEST(ReplyParser, ACutCallStaysCutAndACutCharacterIsLeftOut) {
  EXPECT_EQ(summary(parse("<tool_call>\n<function=run>\n<parameter=text>\nab", {.complete = false})),
            R"(||run{"text":"ab)");
  EXPECT_EQ(parse("a\xFF \xF0\x9F\x94\xA5\xF0\x9F", {.complete = false, .step = [] { return 1; }}).content,
            "a\uFFFD 🔥");
}

TEST(ReplyParser, AValueIsGivenOutAsItIsWritten) {
  ReplyParser parser(kQwenReplySyntax, Opening::content, kTools, {});
  parser.feed("<tool_call>", Marker::call);
  parser.feed("\n<function=run>\n<parameter=count>\n1\n</parameter>\n<parameter=text>\n<p>one</p>\ntwo and <");
  EXPECT_EQ(summary(parser.message()), R"(||run{"count":1,"text":"<p>one</p>\ntwo and )");
}

TEST(ReplyParser, ASecondEndOfReasoningIsDroppedUnlessTheAnswerNamesIt) {
  for (const char* answer : {"</think>\n\nFour.", "Four.</think>", "Four.\n</think>\n"}) {
    EXPECT_EQ(summary(parse(std::string("so</think>\n\n") + answer, {.thinking = true})), "so|Four.");
  }
  for (const std::string answer : {"It ends with </think>", "Write `</think>` next.", "```\n</think>\n```"}) {
    EXPECT_EQ(parse(answer).content, answer);
  }
}

TEST(ReplyParser, StopStringsEndTheContentButNotTheReasoning) {
  EXPECT_EQ(summary(parse("END</think>one EN two END three", {.thinking = true, .stop = {"END"}})), "END|one EN two");
  EXPECT_EQ(parse("one EN", {.stop = {"END"}}).content, "one EN");
}

RC_GTEST_PROP(ReplyParser, GivesTheSameResultHoweverTheTextIsSplit, ()) {
  const std::vector<std::string> parts = {"<tool_call>\n<function=run>\n",
                                          "<parameter=text>\n",
                                          "<parameter=count>",
                                          "<function=run>\n",
                                          "</parameter",
                                          "```\n",
                                          "\n</parameter>\n",
                                          "</parameter>",
                                          "</function>\n</tool_call>",
                                          "</function>",
                                          "<tool_call>",
                                          "</tool_call>",
                                          "</think>",
                                          "<think>",
                                          "\n",
                                          " ",
                                          "12",
                                          "word",
                                          "🔥",
                                          "\xF0",
                                          "<",
                                          "\"",
                                          "ST",
                                          "OP",
                                          call({{"text", "a\nb"}})};
  for (int round = 0; round < 20; ++round) {
    std::string text;
    for (const std::string& part :
         *rc::gen::container<std::vector<std::string>>(*rc::gen::inRange(0, 14), rc::gen::elementOf(parts))) {
      text += part;
    }
    Feeding options{*rc::gen::arbitrary<bool>(), *rc::gen::arbitrary<bool>(), {"STOP", "T\n"}};
    const ReplyParser parser = test::parsed(text, kTools, options);
    const Message& whole = parser.message();
    options.step = [] { return *rc::gen::element<size_t>(1, 1, 2, 5); };
    RC_LOG() << text;
    RC_ASSERT(summary(parse(text, options)) == summary(whole));
    for (const ToolCall& one : whole.calls)
      RC_ASSERT(!options.complete || parser.failure() || Json::accept(one.arguments));
  }
}

}  // namespace
}  // namespace hearth::chat
