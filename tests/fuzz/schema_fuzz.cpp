// Reads the input as the schema of a reply and of a tool, and has libllama follow each grammar that comes of it.
#include <nlohmann/json.hpp>
#include <random>

#include "chat/format/qwen_reply.h"
#include "chat/schema/grammar.h"
#include "chat/schema/types.h"
#include "engine/grammar.h"
#include "fuzz/vocabulary.h"

namespace hearth::chat {
namespace {

using test::vocabulary;

constexpr int kSteps = 24;

void follow(const Shapes& shapes, std::mt19937& random) {
  auto grammar =
      write_grammar(shapes).and_then([](const Gbnf& gbnf) { return engine::Grammar::parse(vocabulary(), gbnf.text); });
  std::vector<float> logits(vocabulary().size());
  for (int step = 0; grammar && step < kSteps; ++step) {
    for (float& logit : logits) logit = static_cast<float>(random() % 1000);
    const std::vector<float> masked = grammar->mask(logits);
    if (masked.empty()) return;
    const auto token = static_cast<Token>(std::ranges::max_element(masked) - masked.begin());
    grammar->accept(token);
    if (vocabulary().is_eog(token)) return;
  }
}

void read_schema(const std::string& text) {
  const Json schema = parse_json(text);
  if (!schema.is_object()) return;
  typed_value("[1]", parameter_types(schema, "a"));
  std::mt19937 random(text.size());
  follow({.json_schema = text}, random);
  follow({.calls = {{"run", "", text}},
          .call_grammar = kQwenReplySyntax.call_grammar,
          .call_marker = vocabulary().marker("<tool_call>").value_or(0),
          .end_call_marker = vocabulary().marker("</tool_call>").value_or(0)},
         random);
}

}  // namespace
}  // namespace hearth::chat

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hearth::chat::read_schema({reinterpret_cast<const char*>(data), size});
  return 0;
}
