#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "chat/schema/json_matcher.h"
#include "support/must.h"

namespace hearth::chat {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Texts = std::vector<std::string>;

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

auto compiled(const std::string& schema) {
  SchemaBudget budget;
  return compile_schema(schema, Enforce::all, budget);
}

std::string refusal(const Json& schema) {
  const auto made = compiled(schema.dump());
  return made ? "" : made.error().message;
}

// Each of `refused` must be refused at its last byte, or where it has a "|" at the end, at the end of the reply.
void expect_texts(const std::string& schema, const Texts& allowed, const Texts& refused) {
  const auto made = test::must(compiled(schema));
  EXPECT_THAT(made->unenforced, testing::IsEmpty()) << schema;
  for (const std::string& text : allowed) {
    JsonMatcher matcher(*made->root);
    EXPECT_TRUE(matcher.take_text(text) && matcher.may_end()) << text << " under " << schema;
  }
  for (const std::string& text : refused) {
    JsonMatcher matcher(*made->root);
    EXPECT_TRUE(matcher.take_text(text.substr(0, text.size() - 1))) << text << " under " << schema;
    EXPECT_FALSE(text.back() == '|' ? matcher.may_end() : matcher.take(text.back())) << text << " under " << schema;
  }
}

TEST(Schema, KeysComeInAnyOrderWithTheRequiredOnesAndNoneTwice) {
  expect_texts(
      R"({"properties": {"end": {}, "start": {}, "stop": {}, "é": {}}, "required": ["stop"]})",
      {R"({"start":1,"end":2,"stop":3})", R"({"stop":1,"\u00e9":2})"},
      {R"({"start":1})", R"({"start":1,"sta)", R"({"é":1,"\u00e)", R"({"x)", R"({"end":1,"start":1,"stop":1,"é":1,)"});
  expect_texts(R"({"type": "object", "additionalProperties": {"type": "null"}})", {R"({"a":null,"ab":null})"},
               {R"({"a":null,"\u0061")", R"({"a":1)"});
}

TEST(Schema, WhiteSpaceIsBounded) {
  expect_texts("{}", {"{\n    \"a\": [\n\t\t1, 2\n    ]\n}"}, {"[\n\t\t", "[  ", "[\n\n", "[\t", "{\"a\":\n", " "});
}

TEST(Schema, NumbersStayInTheirRange) {
  expect_texts(R"({"type": "integer", "minimum": 1, "maximum": 5})", {"1", "5"}, {"9", "0", "-", "10", "1.", "1e"});
  expect_texts(R"({"type": "integer", "minimum": 250, "maximum": 1300, "multipleOf": 50})", {"250", "1300"},
               {"24", "14", "25|", "251"});
  expect_texts(R"({"type": "number", "minimum": -0.1, "exclusiveMaximum": 1})", {"-0.1", "0", "0.999"},
               {"1", "-0.11", "-0|", "0.99999999999999991"});
  expect_texts(R"({"type": "number", "exclusiveMinimum": 0})", {"0.001", "7"}, {"0|", "0.0|", "-"});
  expect_texts(R"({"type": "number"})", {"-1.5e-7"}, {"01", "1.e", "1e100"});
}

TEST(Schema, StringsKeepToTheirPatternFormatAndLength) {
  expect_texts(R"({"type": "string", "pattern": "^#[0-9a-f]{6}$"})", {R"("#00ff9a")"},
               {R"("x)", R"("#00f")", R"("#00ff9a0)"});
  expect_texts(R"({"type": "string", "pattern": "\\d\\d", "maxLength": 3})", {R"("é12")"}, {R"("ab)", R"("1")"});
  expect_texts(R"({"type": "string", "pattern": "^(ab)+$", "minLength": 3, "maxLength": 5})", {R"("abab")"},
               {R"("ab")", R"("ababa)"});
  expect_texts(R"({"type": "string", "pattern": "^(?!\\.)(?!.*\\.\\.)[a.]+$"})", {R"("a.a.")"}, {R"(".)", R"("a..)"});
  expect_texts(R"({"type": "string", "format": "date"})", {R"("2024-02-29")"},
               {R"("s)", R"("2023-02-29)", R"("2023-04-31)"});
  expect_texts(R"({"type": "string", "maxLength": 1})", {"\"🔥\"", R"("\n")"},
               {"\"\n", "\"\xC0", "\"\xED\xA0", R"("\ud8)", "\"a\xC3"});
  for (const auto& [format, example] :
       std::map<std::string, std::string>{{"date-time", "2026-12-26T10:00:59.5+01:00"},
                                          {"duration", "P1DT2H"},
                                          {"email", "a.b+c@x-y.example"},
                                          {"hostname", "a.example"},
                                          {"ipv4", "192.0.2.255"},
                                          {"ipv6", "2001:db8::1"},
                                          {"time", "23:59:00Z"},
                                          {"uri", "https://a.example:80/x?y=%20#z"},
                                          {"uuid", "123e4567-e89b-12d3-a456-426614174000"}}) {
    expect_texts(Json{{"type", "string"}, {"format", format}}.dump(), {'"' + example + '"'}, {"\"\"", "\" "});
  }
}

TEST(Schema, AllThatAppliesToAValueHoldsAtOnce) {
  expect_texts(
      R"({"allOf": [{"properties": {"a": {"type": "number", "minimum": 3}}}, {"properties": {"a": {"enum": [1, 4, "x"]}}}]})",
      {R"({"a":4})"}, {R"({"a":1)", R"({"a":")"});
  expect_texts(R"({"enum": [{"a": [1]}, "x"]})", {R"({"a": [1]})", R"("x")"}, {R"({"a":[1,)", "{}"});
}

TEST(Schema, AWayThatCannotBeFinishedIsNeverOpened) {
  const Json endless = object({{"next", refer_to("1")}});
  const Json schema = defining({{{"properties", {{"a", refer_to("1")}, {"b", list_of(false)}}}}, endless});
  expect_texts(schema.dump(), {R"({"b":[]})"}, {R"({"a)", R"({"b":[1)"});
  EXPECT_THAT(refusal({{"type", "integer"}, {"minimum", 0.2}, {"maximum", 0.8}}), HasSubstr("no value"));
}

TEST(Schema, AlternativesThatNestDoNotMultiply) {
  std::vector<Json> operators = {{{"type", "integer"}}};
  for (int i = 0; i < 200; ++i) operators.push_back(object({{"op", {{"const", i}}}, {"left", refer_to("0")}}));
  std::string opened;
  std::string closed = "1";
  for (int level = 0; level < 50; ++level) {
    opened += R"({"left":)";
    closed += R"(,"op":199})";
  }
  expect_texts(defining({any_of(operators)}).dump(), {opened + closed}, {opened + R"(1,"op":200)"});
}

TEST(Schema, ASmallSchemaThatStandsForAHugeOneIsRefused) {
  std::vector<Json> doubling;
  for (int i = 1; i <= 60; ++i) doubling.push_back(any_of({refer_to(std::to_string(i)), refer_to(std::to_string(i))}));
  doubling.push_back({{"type", "null"}});
  EXPECT_THAT(refusal(defining(doubling)), HasSubstr("too large"));

  std::vector<std::pair<std::string, Json>> members;
  members.reserve(1025);
  for (int i = 0; i < 1024; ++i) members.emplace_back(std::to_string(i), Json::object());
  EXPECT_EQ(refusal(object(members)), "");
  members.emplace_back("last", Json::object());
  EXPECT_THAT(refusal(object(members)), HasSubstr("over 1024 members"));
}

TEST(Schema, WhatCannotBeEnforcedIsNamed) {
  const auto unenforced = [](const std::string& schema) { return test::must(compiled(schema))->unenforced; };
  EXPECT_THAT(unenforced(R"json({"pattern": "(a)\\1"})json"), ElementsAre("pattern"));
  EXPECT_THAT(unenforced(R"({"pattern": "a.{30}$"})"), ElementsAre("pattern"));
  EXPECT_THAT(unenforced(R"({"format": "iban", "uniqueItems": true, "multipleOf": 0.1})"),
              ElementsAre("format", "multipleOf", "uniqueItems"));
  EXPECT_THAT(unenforced(R"({"oneOf": [{"type": "integer"}, {"const": 3}]})"), ElementsAre("oneOf"));
  const auto tagged = [](const char* tag) { return object({{"a", Json::object()}, {"kind", {{"const", tag}}}}); };
  EXPECT_THAT(unenforced(Json{{"oneOf", {tagged("x"), tagged("y"), {{"type", "null"}}}}}.dump()), testing::IsEmpty());
  EXPECT_THAT(unenforced(Json{{"oneOf", {tagged("x"), tagged("x")}}}.dump()), ElementsAre("oneOf"));
}

}  // namespace
}  // namespace hearth::chat
