// Every row of the table of reply syntaxes. The tiny vocabulary has tokens for Qwen's markers only, so the other
// families' markers are spelt in several.
#include "chat/format/reply_families.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <random>

#include "base/text.h"
#include "chat/greedy_model.h"
#include "chat/parsed.h"
#include "support/tiny_model.h"

namespace hearth::chat {
namespace {

struct FamilyCase {
  std::string name;
  std::string source;  // what else tells its template
  std::string calls;   // as the template writes probe_tool({"probe_key": "probe_value", "on": true}) and probe({})
};

const std::string kProbeJson = R"({"probe_key": "probe_value", "on": true})";

std::string dsml_case(const std::string& wrapper, const std::string& space) {
  return fmt::format(
      "<{0}{1}>\n<{0}invoke name=\"probe_tool\">\n<{0}parameter name=\"probe_key\" string=\"true\">probe_value"
      "</{0}parameter>\n<{0}parameter name=\"on\" string=\"false\">true</{0}parameter>\n</{0}invoke>\n"
      "<{0}invoke name=\"probe\">\n</{0}invoke>\n</{0}{1}>",
      "｜DSML｜" + space, wrapper);
}

const FamilyCase kFamilyCases[] = {
    {"qwen-xml", "",
     "<tool_call>\n<function=probe_tool>\n<parameter=probe_key>\nprobe_value\n</parameter>\n<parameter=on>\nTrue\n"
     "</parameter>\n</function>\n</tool_call>\n<tool_call>\n<function=probe>\n</function>\n</tool_call>"},
    {"hermes", "",
     "<tool_call>\n{\"name\": \"probe_tool\", \"arguments\": " + kProbeJson +
         "}\n</tool_call>\n<tool_call>\n{\"name\": \"probe\", \"arguments\": {}}\n</tool_call>"},
    {"gemma-4", "",
     "<|tool_call>call:probe_tool{on:true,probe_key:<|\"|>probe_value<|\"|>}<tool_call|>"
     "<|tool_call>call:probe{}<tool_call|>"},
    {"glm-4.5", "",
     "<tool_call>probe_tool\n<arg_key>probe_key</arg_key>\n<arg_value>probe_value</arg_value>\n<arg_key>on</arg_key>\n"
     "<arg_value>true</arg_value>\n</tool_call>\n<tool_call>probe\n</tool_call>"},
    {"glm-4.7", "",
     "<tool_call>probe_tool<arg_key>probe_key</arg_key><arg_value>probe_value</arg_value><arg_key>on</arg_key>"
     "<arg_value>true</arg_value></tool_call><tool_call>probe</tool_call>"},
    {"minimax-m2", "<minimax:tool_call>",
     "<minimax:tool_call>\n<invoke name=\"probe_tool\">\n<parameter name=\"probe_key\">probe_value</parameter>\n"
     "<parameter name=\"on\">true</parameter>\n</invoke>\n<invoke name=\"probe\">\n</invoke>\n</minimax:tool_call>"},
    {"deepseek-v3", "",
     "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>probe_tool\n```json\n" + kProbeJson +
         "\n```<｜tool▁call▁end｜>\n<｜tool▁call▁begin｜>function<｜tool▁sep｜>probe\n```json\n{}\n```"
         "<｜tool▁call▁end｜><｜tool▁calls▁end｜>"},
    {"deepseek-v3.1", "",
     "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>probe_tool<｜tool▁sep｜>" + kProbeJson +
         "<｜tool▁call▁end｜><｜tool▁call▁begin｜>probe<｜tool▁sep｜>{}<｜tool▁call▁end｜><｜tool▁calls▁end｜>"},
    {"deepseek-v3.2", "", dsml_case("function_calls", "")},
    {"deepseek-v4", "", dsml_case("tool_calls", "")},
    {"deepseek-v4.1", "", dsml_case("calls", " ")},
    {"kimi-k2", "",
     "<|tool_calls_section_begin|><|tool_call_begin|>functions.probe_tool:0<|tool_call_argument_begin|>" + kProbeJson +
         "<|tool_call_end|><|tool_call_begin|>functions.probe:1<|tool_call_argument_begin|>{}<|tool_call_end|>"
         "<|tool_calls_section_end|>"},
    {"mistral", "", "[TOOL_CALLS]probe_tool[ARGS]" + kProbeJson + "[TOOL_CALLS]probe[ARGS]{}"},
    {"mistral-3.2", "",
     "[TOOL_CALLS]probe_tool[CALL_ID]000000000[ARGS]" + kProbeJson + "[TOOL_CALLS]probe[CALL_ID]000000001[ARGS]{}"},
    {"mistral-nemo", "",
     R"([TOOL_CALLS][{"name": "probe_tool", "arguments": )" + kProbeJson +
         R"(, "id": "000000000"}, {"name": "probe", "arguments": {}, "id": "000000001"}])"},
    {"llama-3", "", R"({"name": "probe_tool", "parameters": )" + kProbeJson + "}"},
    {"llama-4-json", "<|header_start|>",
     R"({"name": "probe_tool", "parameters": )" + kProbeJson + R"(}{"name": "probe", "parameters": {}})"},
    {"llama-4", "", R"([probe_tool(probe_key="probe_value", on=True), probe()])"},
    {"lfm2", "", "<|tool_call_start|>[probe_tool(probe_key='probe_value', on=True), probe()]<|tool_call_end|>"},
    {"olmo-3", "", "<function_calls>probe_tool(probe_key=\"probe_value\", on=true)\nprobe()</function_calls>"},
};

ReplySyntax family_named(std::string_view name) {
  const FamilyCase& row = *std::ranges::find(kFamilyCases, name, &FamilyCase::name);
  return find_reply_syntax(row.calls, row.source + "<think></think>");
}

// In a form that compares equal whatever the order of the keys.
nlohmann::json comparable(std::span<const ToolCall> calls) {
  nlohmann::json all = nlohmann::json::array();
  for (const ToolCall& call : calls)
    all.push_back({call.name, nlohmann::json::parse(call.arguments, nullptr, false).dump()});
  return all;
}

class Replies : public testing::Test {
 protected:
  static const engine::Vocabulary& vocabulary() {
    static const auto model = test::load_model();
    return model->vocabulary();
  }

  // With no rules to steer it, and as far as it has been written.
  Reply begun(std::string_view text, Opening opening = Opening::content) const {
    Reply reply(vocabulary(), syntax, opening, tools, {});
    for (; !text.empty(); text.remove_prefix(vocabulary().piece(reply.tokens().back()).size()))
      reply.add(test::first_token(text, vocabulary()));
    return reply;
  }
  Reply read(std::string_view text, Opening opening = Opening::content) const {
    Reply reply = begun(text, opening);
    reply.finish(true);
    return reply;
  }
  std::string summary_of(std::string_view text) const {
    const Reply reply = read(text);
    return reply.parser().failure() ? "failure" : test::summary(reply.message());
  }
  Reply sampled(std::string_view wanted, std::string_view otherwise = "") const {
    auto sampler =
        ConstrainedSampler::make(vocabulary(), syntax, rules, tools, {.temperature = 0, .thinking = true}, 10'000);
    Reply reply(vocabulary(), syntax, Opening::content, tools, {});
    test::write_greedily(wanted, otherwise, vocabulary(), sampler.value(), reply);
    return reply;
  }
  std::string written(const std::vector<ToolCall>& calls) const {
    Markup out;
    write_calls(syntax, calls, false, out);
    return out.text();
  }

  ReplySyntax syntax;
  ReplyRules rules;
  std::vector<Tool> tools = {{"probe_tool", "", R"({"type": "object", "required": ["probe_key"], "properties": {
      "probe_key": {"type": "string"}, "on": {"type": "boolean"}, "dc:title": {"type": "string"},
      "page[1]": {"type": "integer"}, "list": {"type": "array"}}})"},
                             {"probe", "", R"({"type": "object", "additionalProperties": false})"}};
};

class EveryFamily : public Replies, public testing::WithParamInterface<FamilyCase> {
 protected:
  void SetUp() override {
    syntax = family_named(GetParam().name);
    if (syntax.single) probes.pop_back();
  }

  std::vector<ToolCall> probes = {{"probe_tool", kProbeJson}, {"probe", "{}"}};
};

INSTANTIATE_TEST_SUITE_P(, EveryFamily, testing::ValuesIn(kFamilyCases), [](const auto& info) {
  std::string name = info.param.name;
  std::ranges::replace_if(name, [](char byte) { return byte == '-' || byte == '.'; }, '_');
  return name;
});

TEST_P(EveryFamily, IsFoundByItsSampleAndWritesTheSameCalls) {
  EXPECT_EQ(syntax.name, GetParam().name);
  EXPECT_EQ(written(probes), GetParam().calls);
  EXPECT_EQ(written({}), "");
}

TEST_P(EveryFamily, ReadsItsCallsAfterReasoningAndTheRulesLetThemPass) {
  for (const ToolChoice choice : {ToolChoice::automatic, ToolChoice::required}) {
    rules.tool_choice = choice;
    const Reply reply = sampled("<think>so</think>" + GetParam().calls);
    EXPECT_EQ(comparable(reply.message().calls), comparable(probes));
    EXPECT_EQ(reply.message().reasoning, "so");
    EXPECT_EQ(reply.message().content, "");
    EXPECT_THAT(reply.parser().repairs().counts, testing::IsEmpty());
    EXPECT_TRUE(reply.trail().back().has_value());
  }
}

TEST_P(EveryFamily, AValueMayHoldMarkersAndAKeyMayBeOdd) {
  const std::string markers = fmt::format("a {} b {}{} c", syntax.end_call, syntax.call, trim(syntax.after_value));
  for (const std::string& text :
       {markers, std::string("</think> <think>"), std::string(" 'a' \"b\"\n\t\\n }]) 🔥 <"), std::string()}) {
    const Json arguments = {
        {"probe_key", text}, {"dc:title", "true"}, {"page[1]", -12}, {"list", {1.5, nullptr, {{"a:b", false}}}}};
    const std::vector<ToolCall> calls = {{"probe_tool", arguments.dump()}};
    EXPECT_EQ(comparable(read(written(calls)).message().calls), comparable(calls)) << written(calls);
    EXPECT_EQ(comparable(sampled(written(calls)).message().calls), comparable(calls)) << written(calls);
  }
}

TEST_P(EveryFamily, AValueIsGivenOutAsItIsWrittenAndACutCallIsNeverWhole) {
  const std::string text = written({{"probe_tool", R"({"probe_key": "one two three"})"}});
  EXPECT_THAT(begun(text.substr(0, text.find("hree"))).message().calls.at(0).arguments, testing::EndsWith("one two t"));
  for (size_t length = 0; length <= text.find("three") + 5; ++length) {
    Reply reply = begun(text.substr(0, length));
    reply.finish(false);
    for (const ToolCall& call : reply.message().calls) {
      EXPECT_TRUE(call.arguments.starts_with('{') && !Json::accept(call.arguments)) << call.arguments;
    }
  }
}

TEST_P(EveryFamily, ACallThatHasBegunKeepsToItsToolsKeys) {
  const std::string text = written({{"probe_tool", R"({"probe_key": "a"})"}});
  const size_t slip = text.find("key", text.find("probe_key"));
  const Reply reply = sampled(text.substr(0, slip) + "name", text.substr(slip));
  EXPECT_EQ(comparable(reply.message().calls), comparable({{{"probe_tool", R"({"probe_key": "a"})"}}}));
}

TEST_P(EveryFamily, OneCallIsAllWhereThatIsAskedFor) {
  rules.parallel_calls = false;
  EXPECT_EQ(sampled(GetParam().calls).message().calls.size(), 1);
}

TEST_P(EveryFamily, AMentionOfTheMarkerAndAnOrdinaryAnswerAreContent) {
  for (const std::string& text :
       {fmt::format("Write {} and then go on.", syntax.call), std::string(R"({"name": "Ada"})"), std::string("[1, 2]"),
        std::string("[probe](link)"), std::string("probe_tool")}) {
    EXPECT_EQ(test::summary(sampled(text).message()), '|' + text);
  }
}

TEST_P(EveryFamily, ARandomModelIsKeptToARequiredCall) {
  tools = {{"set", "", R"({"type": "object", "required": ["unit", "a:n", "inner"], "properties": {
      "unit": {"enum": ["c", "f"]}, "a:n": {"type": "integer", "minimum": 3, "maximum": 9},
      "inner": {"type": "object", "required": ["on"], "properties": {"on": {"type": "boolean"}}}}})"}};
  rules = {.tool_choice = ToolChoice::required, .parallel_calls = false};
  for (int seed = 0; seed < 3 * test::effort(); ++seed) {
    std::mt19937 random(seed);
    auto sampler = ConstrainedSampler::make(vocabulary(), syntax, rules, tools, {.temperature = 0}, 2000);
    Reply reply(vocabulary(), syntax, Opening::content, tools, {});
    while (reply.tokens().size() < 2000) {
      std::vector<float> logits(vocabulary().size());
      for (float& logit : logits) logit = static_cast<float>(random() % 100'000);
      const auto token = sampler.value().next(logits, reply);
      ASSERT_TRUE(token) << vocabulary().text_of(reply.tokens());
      if (vocabulary().is_eog(*token)) break;
      reply.add(*token);
    }
    reply.finish(true);
    ASSERT_EQ(reply.message().calls.size(), 1) << vocabulary().text_of(reply.tokens());
    const Json arguments = parse_json(reply.message().calls[0].arguments);
    ASSERT_TRUE(arguments.is_object()) << vocabulary().text_of(reply.tokens());
    EXPECT_TRUE(arguments.at("unit") == "c" || arguments.at("unit") == "f");
    EXPECT_TRUE(arguments.at("a:n") >= 3 && arguments.at("a:n") <= 9 && arguments.at("inner").at("on").is_boolean());
  }
}

TEST_P(EveryFamily, AGarbledReplyIsReadTheSameHoweverItIsSplit) {
  const std::string slip = R"({"name": "probe", "arguments": {}})";
  const std::string parts[] = {GetParam().calls,
                               slip,
                               "```",
                               "\n",
                               "</think>",
                               "word ",
                               "🔥",
                               "STOP",
                               std::string(syntax.call),
                               std::string(syntax.end_call)};
  std::mt19937 random(GetParam().calls.size());
  for (int round = 0; round < 300 * test::effort(); ++round) {
    std::string text;
    for (size_t count = random() % 4 + 1; count > 0; --count)
      text += parts[random() % 3 == 0 ? 0 : random() % std::size(parts)];
    if (round % 2 == 0 && !text.empty()) text.erase(random() % text.size(), random() % 12);
    test::Feeding feeding{
        .thinking = random() % 3 == 0, .complete = random() % 4 != 0, .stop = {"STOP"}, .syntax = &syntax};
    const ReplyParser whole = test::parsed(text, tools, feeding);
    feeding.step = [] { return 1; };
    const ReplyParser split = test::parsed(text, tools, feeding);
    ASSERT_EQ(test::summary(split.message()), test::summary(whole.message())) << text;
    ASSERT_EQ(split.failure(), whole.failure()) << text;
    for (const ToolCall& call : whole.message().calls)
      ASSERT_TRUE(!feeding.complete || whole.failure() || Json::accept(call.arguments)) << text;
  }
}

TEST_F(Replies, EachRowOfTheTableHasACase) {
  for (const CallSyntax& row : call_syntaxes()) {
    // Its markers must be tokens, so the server's tests have it.
    if (row.style == CallStyle::channels) continue;
    EXPECT_EQ(std::ranges::count(kFamilyCases, row.name, &FamilyCase::name), 1) << row.name;
  }
}

TEST_F(Replies, ReasoningAndCallsAreFoundIndependently) {
  EXPECT_FALSE(find_reply_syntax("PROBE_ANSWER", "").has_calls());
  EXPECT_FALSE(find_reply_syntax("PROBE_ANSWER", "").has_reasoning());
  EXPECT_EQ(find_reply_syntax("[THINK]PROBE_REASONING[/THINK]", "").end_think, "[/THINK]");
  EXPECT_EQ(find_reply_syntax("<think>PROBE_REASONING</think>\n<tool_call>", "").reasoning_closer, "</think>\n");
  const ReplySyntax described =
      find_reply_syntax("probe_tool, within <tool_call></tool_call> XML tags", R"("<think>\n\n</think>\n")");
  EXPECT_EQ(described.name, "hermes");
  EXPECT_EQ(described.reasoning_closer, "\n</think>\n");
  EXPECT_EQ(call_id_in_prompt(described, "read", 2), std::nullopt);
  EXPECT_EQ(call_id_in_prompt(family_named("kimi-k2"), "read", 2), "functions.read:2");
  EXPECT_EQ(call_id_in_prompt(family_named("mistral-nemo"), "read", 2), "000000002");
}

TEST_F(Replies, ReasoningWhoseMarkersAreSeveralTokensMayComeBeforeAnAnswerToASchema) {
  syntax = find_reply_syntax("[THINK]PROBE_REASONING[/THINK]", "");
  EXPECT_EQ(summary_of("[THINK]a [/T b[/THINK]Four. [/TH"), "a [/T b|Four. [/TH");
  rules.json_schema = R"({"type": "object"})";
  EXPECT_EQ(test::summary(sampled("[", "THINK]so[/THINK]{}").message()), "so|{}");
}

TEST_F(Replies, ASmallModelsCallWithoutItsMarkersIsACall) {
  syntax = family_named("hermes");
  const std::string call = R"({"name": "probe_tool", "arguments": {"probe_key": "a ``` </tool_call>"}})";
  const std::string wanted = R"(|probe_tool{"probe_key":"a ``` </tool_call>"})";
  for (const std::string& text :
       {call, "\n " + call + "\n", "```json\n" + call + "\n```", "```\n" + call + "```\n", call + "\n</tool_call>",
        '[' + call + ']', "```xml\n<tool_call>\n" + call + "\n</tool_call>\n```", "<code>" + call + "</code>",
        call + '}', call.substr(0, call.size() - 1), "```json\n" + call.substr(0, call.size() - 1) + "\n```",
        std::string("{'name': 'probe_tool', 'parameters': {'probe_key': 'a ``` </tool_call>'}}")}) {
    EXPECT_EQ(summary_of(text), '|' + wanted) << text;
    EXPECT_EQ(test::summary(sampled("<think>\nso\n</think>\n" + text).message()), "so|" + wanted) << text;
  }
  EXPECT_EQ(summary_of("Let me look.\n" + call + "\n</tool_call>"), "|Let me look." + wanted);
  EXPECT_EQ(summary_of(call + "\n</tool_call>\nI will wait."), "|I will wait." + wanted);
  EXPECT_EQ(summary_of(call + '\n' + call), '|' + wanted + wanted);
}

TEST_F(Replies, OtherJsonAndOtherFencesAreContentAndAreNotHeldBack) {
  syntax = family_named("hermes");
  const std::string call = R"({"name": "probe_tool", "arguments": {"probe_key": "a"}})";
  for (const std::string& text :
       {call + " is how to call it.", "Like this:\n" + call, "Like this:\n```json\n" + call + "\n```",
        std::string(R"({"name": "probe"})"), std::string(R"({"name": "other", "arguments": {}})"),
        std::string(R"({"name": "probe", "description": "Probes.", "parameters": {}})"), std::string("```\n```")}) {
    EXPECT_EQ(summary_of(text), '|' + text);
  }
  for (const char* start : {R"({"city)", R"({"name": "A)", "```python\ni", "[1", "<h"}) {
    EXPECT_EQ(begun(start).message().content, start);
  }
}

TEST_F(Replies, ACallAsJsonMayHaveItsMembersInAnyOrderAndSlipsInItsEnd) {
  syntax = family_named("hermes");
  for (const char* body : {R"({"arguments":{"on":true},"name":"probe_tool"}</tool_call>)",
                           R"({"name":"probe_tool","arguments":"{\"on\":true}"}</tool_call>)",
                           R"({"name":"probe_tool","arguments":{"on":True,},"id":"1"}</tool_call>)",
                           R"({"name":"probe_tool","arguments":{"on":true}</tool_call>)",
                           R"({"name":"probe_tool","arguments":{"on":true}}}</tool_call></tool_call>)",
                           R"({"name":"probe_tool","arguments":{"on":true}})"}) {
    EXPECT_EQ(summary_of(std::string("<tool_call>") + body), R"(||probe_tool{"on":true})") << body;
  }
  for (const char* body :
       {R"({"name":"probe_tool","arguments":{"on":yes}}</tool_call>)", R"({"name":"probe_tool","arguments":{"on)"})
    EXPECT_EQ(summary_of(std::string("<tool_call>") + body), "failure") << body;
}

TEST_F(Replies, LlamasCallsMayHaveTheirTagsAndPythonsStrings) {
  syntax = family_named("llama-3");
  const std::string call = R"({"name": "probe", "parameters": {}})";
  EXPECT_EQ(summary_of("<|python_tag|>" + call), "||probe{}");
  EXPECT_EQ(test::summary(sampled(call + "; " + call).message()), "||probe{}");
  syntax = family_named("llama-4");
  EXPECT_EQ(
      summary_of(
          R"(<|python_start|>[probe_tool(probe_key="""a "b"\x41\d\101\U0001F525""", list=('', 1,),)]<|python_end|>)"),
      R"(||probe_tool{"probe_key":"a \"b\"\u0041\\d\u0041\ud83d\udd25", "list":["", 1]})");
}

TEST_F(Replies, AValueBetweenTagsMayQuoteACallButNotSwallowAParameter) {
  for (const char* name : {"glm-4.7", "minimax-m2", "deepseek-v4.1"}) {
    syntax = family_named(name);
    for (const std::string& text :
         {written({{"other", R"({"a": "1", "b": "2"})"}}), fmt::format("a {} b", syntax.before_key)}) {
      const std::vector<ToolCall> calls = {{"probe_tool", Json({{"probe_key", text}, {"on", true}}).dump()}};
      EXPECT_EQ(comparable(sampled(written(calls)).message().calls), comparable(calls)) << written(calls);
    }
    std::string unclosed = written({{"probe_tool", kProbeJson}});
    EXPECT_EQ(summary_of(unclosed.erase(unclosed.find(syntax.after_value), syntax.after_value.size())), "failure");
  }
}

}  // namespace
}  // namespace hearth::chat
