// The sampler's side of a tool that the prompt still shows, and that the request no longer has.
#include <gmock/gmock.h>

#include "chat/format/qwen.h"
#include "chat/reply/constrained_sampler.h"
#include "support/tiny_model.h"

namespace hearth::chat {
namespace {

// The calls of a greedy model that would write `wanted`, and that otherwise prefers nothing.
std::vector<std::string> calls_of(std::string_view wanted, Opening opening, bool only_listed_tools) {
  const auto model = test::load_model();
  const engine::Vocabulary& vocabulary = model->vocabulary();
  const auto format = make_qwen_format(QwenVersion::v3_5, true);
  const std::vector<Tool> tools = {{"read", "{}", "{}"}};
  auto sampler = ConstrainedSampler::make(vocabulary, format->reply_syntax(), {.only_listed_tools = only_listed_tools},
                                          tools, {.temperature = 0}, 1000);
  Reply reply(vocabulary, *format, opening, tools, {});
  for (const Token token : Markup().trusted(wanted).encode(vocabulary)) {
    std::vector<float> logits(vocabulary.size());
    logits[token] = 10;
    reply.add(sampler.value().next(logits, reply).value());
  }
  reply.finish(true);
  std::vector<std::string> names;
  for (const ToolCall& call : reply.message().calls) names.push_back(call.name);
  return names;
}

TEST(WithdrawnTool, IsNotCalledAloneAfterAnUnclosedCallOrFromTheReasoning) {
  const std::string gone = "<tool_call>\n<function=ruin>\n</function>\n</tool_call>";
  const std::string unclosed = "<tool_call>\n<function=read>\n</function>\n";
  for (const auto& [text, opening] : {std::pair(gone, Opening::content), std::pair(unclosed + gone, Opening::content),
                                      std::pair(gone, Opening::reasoning)}) {
    EXPECT_THAT(calls_of(text, opening, false), testing::Contains("ruin")) << text;
    EXPECT_THAT(calls_of(text, opening, true), testing::AllOf(testing::Contains("read"), testing::Each("read")))
        << text;
  }
}

}  // namespace
}  // namespace hearth::chat
