// Calls that are slightly wrong, and values that look like markup.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <random>

#include "chat/json_text.h"
#include "chat/parsed.h"
#include "support/tiny_model.h"

namespace hearth::chat {
namespace {

const std::vector<Tool> kFileTools = {
    {"write", "",
     R"({"properties": {"path": {"type": "string"}, "text": {"type": "string"}}, "required": ["path", "text"]})"},
    {"read", "", R"({"properties": {"path": {"type": "string"}, "lines": {"type": "array"}}, "required": ["path"]})"}};

std::string write_call(const std::string& text) {
  return "<tool_call>\n<function=write>\n<parameter=path>\na\n</parameter>\n<parameter=text>\n" + text +
         "\n</parameter>\n</function>\n</tool_call>";
}

const std::string kReadCall =
    "<tool_call>\n<function=read>\n<parameter=path>\nb\n</parameter>\n</function>\n</tool_call>";

// "failed", or what the client gets.
std::string outcome(std::string_view text, const test::Feeding& feeding = {}) {
  const ReplyParser parser = test::parsed(text, kFileTools, feeding);
  return parser.failure() ? "failed" : test::summary(parser.message());
}

const std::vector<std::string> kFilesAboutTags = {
    kReadCall,
    "A call looks like this:\n```\n" + kReadCall + "\n```\nThat is all.",
    write_call(kReadCall) + "\n" + kReadCall,
    "End it with\n</parameter>\n</function>\n</tool_call>\nand stop.",
    "```\n</parameter>\n</function>\n</tool_call>\n```",
    "Begin with\n<tool_call>\n<function=read>\nand go on.",
    "first\n<parameter=path>\nsecond",
    "last\n</function>",
    "It ends with </parameter>",
    "<parameters>\n<parameter name=\"path\">\nx\n</parameter>\n</parameters>",
    "<parameter>\nx\n</parameter>",
    "  </parameter>\n  <parameter name=\"text\">\n  </parameter>",
    "</parameters>",
    "std::vector<function> f;\nfunction<void()>\n<param name=x>"};

TEST(Repair, AFileAboutTheTagsArrivesWholeAndUnrepaired) {
  for (const std::string& file : kFilesAboutTags) {
    const std::string expected = R"(||write{"path":"a","text":")" + escape_json(file) + R"("}|read{"path":"b"})";
    const std::string text = write_call(file) + "\n" + kReadCall;
    EXPECT_EQ(outcome(text), expected);
    EXPECT_EQ(outcome(text, {.step = [] { return 1; }}), expected);
    EXPECT_THAT(test::parsed(text, kFileTools).repairs().counts, testing::IsEmpty()) << file;
  }
}

TEST(Repair, ALongFileOfExamplesArrivesWhole) {
  std::string file;
  for (int i = 0; i < 1000; ++i) file += kReadCall + "\nand\n";
  const ReplyParser parser = test::parsed(write_call(file), kFileTools);
  ASSERT_EQ(parser.message().calls.size(), 1);
  EXPECT_EQ(Json::parse(parser.message().calls[0].arguments)["text"], file);
}

TEST(Repair, WhatCannotBeReadWithConfidenceFails) {
  const std::string head = "<tool_call>\n<function=write>\n<parameter=path>\na\n</parameter>\n";
  const std::string tail = "\n</parameter>\n</function>\n</tool_call>";
  EXPECT_EQ(outcome(head + "hi" + tail), "failed");
  EXPECT_EQ(outcome(head + "<parameter=path>\nb" + tail), "failed");
  EXPECT_EQ(outcome(head + "and now\n<parameter=text>\nhi" + tail), "failed");
  EXPECT_EQ(outcome("<tool_call>\n<parameter=path>\na" + tail), "failed");
  EXPECT_EQ(outcome("<tool_call>\n{\"name\": \"read\", \"arguments\": {\"path\": \n</tool_call>"), "failed");
}

TEST(Repair, AFunctionTagInASentenceOrAFenceIsProse) {
  for (const std::string text :
       {"Use <function=read> for that.", "<function=read> is the tag.", "<function=other>\n</function>",
        "```\n<function=read>\n</function>\n```", "The tags <tool_call></tool_call> wrap it."}) {
    EXPECT_EQ(outcome(text), "|" + text);
  }
}

TEST(Repair, ACutValueIsNeverClosedByTheTagsThatItQuotes) {
  const std::string text = write_call("see\n" + kReadCall);
  EXPECT_THAT(outcome(text.substr(0, text.find("\nb\n") + 2), {.complete = false}),
              testing::EndsWith(R"(<parameter=path>\nb)"));
}

TEST(Repair, ARepairedCallKeepsToTheRequestsLimits) {
  const std::string two =
      "<tool_call>\n<function=read>\n<parameter=path>\na\n</parameter>\n</function>\n<function=ruin>\n</function>\n</"
      "tool_call>";
  EXPECT_EQ(outcome(two), R"(||read{"path":"a"}|ruin{})");
  EXPECT_EQ(outcome(two, {.limits = {.single = true}}), R"(||read{"path":"a"})");
  EXPECT_EQ(outcome(two, {.limits = {.listed = true}}), "failed");
}

// One tag is left out, written twice or put on the line before, or one character of its markup is dropped, added,
// changed or swapped with the next.
std::string damaged(std::string tag, std::mt19937& random) {
  const size_t fixed = std::min(tag.find('='), tag.size() - 2) + 1;
  const size_t at = random() % (fixed + 1);
  const size_t place = at == fixed ? tag.size() - 1 : at;
  const char other = "x_/ <>"[random() % 6];
  switch (random() % 7) {
    case 0:
      return "";
    case 1:
      return tag + '\n' + tag + '\n';
    case 2:
      return tag;
    case 3:
      return tag.erase(place, 1) + '\n';
    case 4:
      return tag.insert(std::clamp<size_t>(at, 1, fixed - 1), 1, other) + '\n';
    case 5:
      tag[place] = other;
      return tag + '\n';
    default:
      std::swap(tag[at % (fixed - 1)], tag[at % (fixed - 1) + 1]);
      return tag + '\n';
  }
}

TEST(Repair, OneSlipGivesTheOriginalCallOrAFailureHoweverTheTextIsSplit) {
  const std::vector<std::string> values = {"hi", "", "two\nlines\n", "  <b>x</b> < y", "{\"a\": 1}", "🔥 \"q\""};
  const int rounds = 3000 * test::effort();
  int failures = 0;
  for (int seed = 0; seed < rounds; ++seed) {
    std::mt19937 random(seed);
    std::vector<std::pair<std::string, bool>> lines;  // each with whether it is a tag
    for (size_t calls = 1 + random() % 3; calls > 0; --calls) {
      const bool writes = random() % 2 == 0;
      lines.insert(lines.end(), {{"<tool_call>", true}, {writes ? "<function=write>" : "<function=read>", true}});
      for (const char* key : writes ? std::vector{"path", "text"} : std::vector{"path"}) {
        const std::string value = key[0] == 'p' ? "src/a.c" : values[random() % values.size()];
        lines.insert(lines.end(), {{fmt::format("<parameter={}>", key), true}, {value, false}, {"</parameter>", true}});
      }
      lines.insert(lines.end(), {{"</function>", true}, {"</tool_call>", true}});
    }
    size_t victim = random() % lines.size();
    while (!lines[victim].second) --victim;
    std::string whole = random() % 2 == 0 ? "On it.\n\n" : "";
    std::string text = whole;
    for (size_t i = 0; i < lines.size(); ++i) {
      whole += lines[i].first + '\n';
      text += i == victim ? damaged(lines[i].first, random) : lines[i].first + '\n';
    }
    const std::string result = outcome(text);
    const std::string original = outcome(whole);
    // A first tag that no longer looks like one has gone out as content by the time that the call begins.
    const std::string wanted = victim == 0 ? original.substr(original.find('|', 1)) : original;
    EXPECT_THAT(result, testing::AnyOf(testing::EndsWith(wanted), "failed")) << text;
    ASSERT_EQ(outcome(text, {.step = [&] { return 1 + random() % 9; }}), result) << text;
    failures += result == "failed" ? 1 : 0;
  }
  RecordProperty("failures", failures);
  EXPECT_LT(failures, rounds / 8);
}

}  // namespace
}  // namespace hearth::chat
