#include "chat/format/harmony.h"

#include <utility>

#include "base/text.h"
#include "chat/calls/script_matcher.h"
#include "chat/calls/whole_call_parser.h"
#include "chat/schema/json_matcher.h"
#include "chat/schema/loose_json.h"

namespace hearth::chat {
namespace {

// These two are no tokens. The lexer gives them for a header.
constexpr std::string_view kAnalysis = "analysis";
constexpr std::string_view kRecipient = "to=functions.";

// A call reaches the parser as its name, a line break and its arguments.
class HarmonyLexer final : public ReplyLexer {
 public:
  std::vector<Piece> take(Piece piece, bool /*is_control*/) override {
    if (header_) return piece.text == "<|message|>" ? end_header() : add_to_header(piece.text);
    if (piece.marker != Marker::end_think) return {std::move(piece)};
    header_.emplace();
    if (!std::exchange(reasoning_, false)) return {};
    return {std::move(piece)};
  }
  bool skipping() const override { return header_.has_value(); }

 private:
  std::vector<Piece> add_to_header(std::string_view text) {
    *header_ += text;
    return {};
  }

  std::vector<Piece> end_header() {
    const std::string header = *std::exchange(header_, std::nullopt);
    const bool first = !std::exchange(begun_, true);
    if (const size_t to = header.find(kRecipient); to != std::string::npos) {
      const std::string rest = header.substr(to + kRecipient.size());
      return {{std::string(kRecipient), Marker::call}, {rest.substr(0, rest.find_first_of(" <")) + '\n'}};
    }
    reasoning_ = first && header.ends_with(kAnalysis);
    if (reasoning_) return {{std::string(kAnalysis), Marker::think}};
    return {Piece{std::exchange(has_text_, true) ? "\n\n" : ""}};
  }

  std::optional<std::string> header_ = "";
  bool begun_ = false;
  bool reasoning_ = false;
  bool has_text_ = false;
};

std::optional<ToolCall> read_harmony_call(std::string_view body, Repairs& repairs) {
  const size_t end = std::min(body.find('\n'), body.size());
  const std::string_view text = trim(body.substr(end));
  auto arguments = text.starts_with('{') ? read_loose_json(text) : std::nullopt;
  if (!arguments || arguments->length != text.size()) return std::nullopt;
  if (arguments->json != text) repairs.add(Repair::loose_json);
  return ToolCall{std::string(body.substr(0, end)), std::move(arguments->json)};
}

// The headers that may come, and what follows each.
ScriptStep harmony_header(ReplyShape shape, bool may_comment) {
  const std::string channel = marker_token("<|channel|>");
  const std::string message = marker_token("<|message|>");
  const bool may_reason = std::exchange(shape.thinking, false);
  const auto then_another = [shape](bool may_end, bool may_still_comment) {
    const std::string next = marker_token("<|end|>") + marker_token("<|start|>") + "assistant";
    return [=] {
      return ScriptStep{nullptr, true, {{next, [=] { return harmony_header(shape, may_still_comment); }}}, may_end};
    };
  };
  ScriptStep step;
  // The sampler closes reasoning in which the model stops.
  if (may_reason) step.options[channel + "analysis" + message] = then_another(true, true);
  if (!shape.must_call) {
    step.options[channel + "final" + message] = [json = shape.json] {
      return ScriptStep{json != nullptr ? std::make_shared<JsonMatcher>(*json) : nullptr, json == nullptr, {}, true};
    };
  }
  if (shape.tools == nullptr) return step;
  if (may_comment && !shape.must_call && shape.json == nullptr)
    step.options[channel + "commentary" + message] = then_another(false, false);
  const auto arguments = [](const Union& objects) {
    return ScriptStep{std::make_shared<JsonMatcher>(objects), false, {}, true};
  };
  // The model was trained on the first form, and the template shows it the second.
  add_tool_options(step, *shape.tools, channel + "commentary to=functions.",
                   ' ' + marker_token("<|constrain|>") + "json" + message, arguments);
  add_tool_options(step, *shape.tools, " to=functions.", channel + "commentary json" + message, arguments);
  return step;
}

}  // namespace

std::unique_ptr<ReplyLexer> make_harmony_lexer() { return std::make_unique<HarmonyLexer>(); }

std::unique_ptr<CallParser> make_harmony_call_parser() {
  return std::make_unique<WholeCallParser>(WholeCallParser::Syntax{kRecipient, "", "", read_harmony_call});
}

std::unique_ptr<Matcher> make_harmony_matcher(const ReplyShape& shape) {
  return std::make_unique<ScriptMatcher>(harmony_header(shape, true));
}

}  // namespace hearth::chat
