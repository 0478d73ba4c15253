#include "chat/calls/gemma_calls.h"

#include "base/text.h"
#include "chat/calls/script_matcher.h"
#include "chat/calls/whole_call_parser.h"
#include "chat/schema/json_matcher.h"
#include "chat/schema/loose_json.h"

namespace hearth::chat {
namespace {

constexpr std::string_view kGemmaCallStart = "call:";

// Each gives the JSON for what it is given.
class GemmaToJson {
 public:
  bool in_string() const { return place_ == Place::string; }
  bool in_key() const { return place_ == Place::key; }
  bool before_key() const { return place_ == Place::before_key; }

  std::string quote() {
    place_ = in_string() ? Place::other : Place::string;
    return "\"";
  }

  std::string byte(char byte) {
    if (in_string() || (place_ == Place::key && byte != ':')) return escape_json({&byte, 1});
    if (place_ == Place::key) {
      place_ = Place::other;
      return "\":";
    }
    if (before_key() && byte != '}' && kSpaces.find(byte) == std::string_view::npos) {
      place_ = Place::key;
      return '"' + escape_json({&byte, 1});
    }
    if (byte == '{' || byte == '[') open_ += byte;
    if ((byte == '}' || byte == ']') && !open_.empty()) open_.pop_back();
    if (kSpaces.find(byte) == std::string_view::npos) {
      place_ = byte == '{' || (byte == ',' && open_.ends_with('{')) ? Place::before_key : Place::other;
    }
    return {byte};
  }

 private:
  enum class Place { other, before_key, key, string };

  Place place_ = Place::other;
  std::string open_;  // brackets
};

class GemmaArgumentsMatcher final : public Matcher {
 public:
  // It begins inside the outer brace.
  explicit GemmaArgumentsMatcher(const Union& objects) : json_(objects) { take('{'); }

  std::unique_ptr<Matcher> clone() const override { return std::make_unique<GemmaArgumentsMatcher>(*this); }
  bool may_end() const override { return false; }
  bool done() const override { return json_.done(); }

  bool take(char byte) override {
    const bool misplaced =
        !to_json_.in_string() && (byte == '"' || byte == '<' || (byte == ':' && to_json_.before_key()));
    return !misplaced && json_.take_text(to_json_.byte(byte));
  }

  bool take_marker(std::string_view marker) override {
    if (marker == kGemmaQuote) return !to_json_.before_key() && !to_json_.in_key() && json_.take_text(to_json_.quote());
    return to_json_.in_string() && take_text(marker);
  }

 private:
  GemmaToJson to_json_;
  JsonMatcher json_;
};

std::optional<ToolCall> read_gemma_call(std::string_view body, Repairs& /*repairs*/) {
  const size_t brace = body.find('{');
  if (brace == std::string_view::npos || brace == kGemmaCallStart.size()) return std::nullopt;
  GemmaToJson to_json;
  std::string json;
  for (std::string_view rest = body.substr(brace); !rest.empty();) {
    const bool quote = rest.starts_with(kGemmaQuote);
    json += quote ? to_json.quote() : to_json.byte(rest[0]);
    rest.remove_prefix(quote ? kGemmaQuote.size() : 1);
  }
  auto arguments = read_loose_json(json);
  if (!arguments || arguments->length != json.size()) return std::nullopt;
  return ToolCall{std::string(trim(body.substr(kGemmaCallStart.size(), brace - kGemmaCallStart.size()))),
                  std::move(arguments->json)};
}

}  // namespace

std::unique_ptr<CallParser> make_gemma_call_parser(std::span<const Tool> /*tools*/) {
  return std::make_unique<WholeCallParser>(
      WholeCallParser::Syntax{kGemmaOpenCall, kGemmaCloseCall, kGemmaCallStart, read_gemma_call});
}

std::unique_ptr<Matcher> make_gemma_call_matcher(ToolRules& tools) {
  ScriptStep step;
  add_tool_options(step, tools, kGemmaCallStart, "{", [](const Union& objects) {
    return ScriptStep{
        std::make_shared<GemmaArgumentsMatcher>(objects), false, {{marker_token(kGemmaCloseCall), nullptr}}};
  });
  return std::make_unique<ScriptMatcher>(std::move(step));
}

}  // namespace hearth::chat
