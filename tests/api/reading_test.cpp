#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "api/dialects/anthropic.h"
#include "api/dialects/common_fields.h"
#include "api/dialects/openai_chat.h"
#include "api/dialects/responses.h"

namespace hearth::api {
namespace {

using testing::ElementsAre;

// Of the tools, and then of the messages.
std::vector<std::string> places(Dialect&& dialect, const char* body) {
  Document document(parse_body(body).value());
  const chat::Conversation conversation = dialect.read(Field(document), {}).request.conversation;
  EXPECT_FALSE(document.fault) << document.fault->message;
  std::vector<std::string> all;
  all.reserve(conversation.tools.size() + conversation.messages.size());
  for (const chat::Tool& tool : conversation.tools) all.push_back(tool.place);
  for (const chat::Message& message : conversation.messages) all.push_back(message.place);
  return all;
}

TEST(Body, EqualsTheLibrarysReading) {
  std::string wide = "{";
  for (int i = 0; i < 100; ++i) wide += fmt::format(R"("k{}": [{}, {{"x": {{}}}}], )", i * 7 % 41, i);
  for (const std::string& text : {wide + R"("last": null})",
                                  std::string(R"({"b": 1, "a": [[], [true, -1, 2.5, "\ud83d\ude00"]], "b": {"": 2}})")})
    EXPECT_EQ(parse_body(text).value().dump(), Json::parse(text).dump());
}

TEST(Field, NamesAbsentAndNullPlaces) {
  Document document(parse_body(R"({"a": [0, {"b": null}], "c": {}})").value());
  const Field body(document);
  EXPECT_EQ(body["a"].items()[1]["b"]["c"].path(), "a[1].b.c");
  EXPECT_EQ(body["x"]["y"]["z"].path(), "x.y.z");
  EXPECT_EQ(body["c"].path(), "c");
  EXPECT_FALSE(document.fault);
}

TEST(Tool, IsWrittenAsPythonWould) {
  Document schema(Json{{"type", "object"}, {"default", 1.0}});
  Json function = {{"name", "a\"b"}, {"description", "{é}\n"}};
  const auto written = [&] { return chat::python_json({{"type", "function"}, {"function", function}}); };
  EXPECT_EQ(make_tool("a\"b", "{é}\n", Field(schema)["absent"], "").definition, written());
  function["parameters"] = *schema.root;
  EXPECT_EQ(make_tool("a\"b", "{é}\n", Field(schema), "").definition, written());
}

TEST(Places, AreThoseOfTheRequest) {
  EXPECT_THAT(places(OpenAiChat(), R"({"tools": [{"function": {"name": "a"}}, {"function": {"name": "b"}}],
                                       "messages": [{"role": "system"}, {"role": "user"}]})"),
              ElementsAre("tools[0]", "tools[1]", "messages[0]", "messages[1]"));
  EXPECT_THAT(places(Anthropic(), R"({"tools": [{"type": "web_search"}, {"name": "a", "input_schema": {}}],
      "system": "s", "messages": [{"role": "assistant", "content": "a"}, {"role": "assistant", "content": "b"},
      {"role": "user", "content": [{"type": "tool_result"}, {"type": "text", "text": "c"}]}]})"),
              ElementsAre("tools[1]", "system", "messages[0]", "messages[2]", "messages[2]"));
  const auto find = [](const std::string& /*id*/) { return std::vector<std::string>{R"({"role": "user"})"}; };
  EXPECT_THAT(places(Responses({.find = find}), R"({"instructions": "s", "previous_response_id": "r",
      "tools": [{"type": "web_search"}, {"type": "namespace", "name": "n", "tools": [{"name": "a"}]}],
      "input": [{"type": "reasoning"}, {"type": "function_call", "name": "a"}, {"type": "function_call_output"}]})"),
              ElementsAre("tools[1].tools[0]", "instructions", "previous_response_id", "input[0]", "input[2]"));
}

}  // namespace
}  // namespace hearth::api
