// Reads the input as the schema of a reply and of a tool, and takes a random way through each.
#include <nlohmann/json.hpp>
#include <numeric>
#include <random>

#include "base/check.h"
#include "chat/calls/xml_call_matcher.h"
#include "chat/schema/types.h"

namespace hearth::chat {
namespace {

// Fewer than could reach the limit on nesting.
constexpr int kSteps = 100;

// There must always be a way on.
std::optional<std::string> follow(std::unique_ptr<Matcher> matcher, std::mt19937& random) {
  std::array<char, 256> bytes{};
  std::iota(bytes.begin(), bytes.end(), 0);
  std::string text;
  for (int step = 0; step < kSteps; ++step) {
    if (matcher->may_end()) return text;
    std::ranges::shuffle(bytes, random);
    const auto byte = std::ranges::find_if(bytes, [&](char one) { return matcher->clone()->take(one); });
    HEARTH_CHECK(byte != bytes.end() && matcher->take(*byte));
    text += *byte;
  }
  return std::nullopt;
}

void read_schema(const std::string& text) {
  typed_value("['a']", parameters_of(text).types["a"]);
  std::mt19937 random(text.size());
  SchemaBudget budget;
  if (const auto schema = compile_schema(text, Enforce::all, budget)) {
    const auto value = follow(std::make_unique<JsonMatcher>(*(*schema)->root), random);
    HEARTH_CHECK(!value || Json::accept(*value));
  }
  const Tool tool{"run", "", text};
  if (const auto rules = ToolRules::make({&tool, 1}, true)) follow(std::make_unique<XmlCallMatcher>(**rules), random);
}

}  // namespace
}  // namespace hearth::chat

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hearth::chat::read_schema({reinterpret_cast<const char*>(data), size});
  return 0;
}
