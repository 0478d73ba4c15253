#include "chat/format/harmony.h"

#include <utility>

#include "base/text.h"
#include "chat/calls/script_matcher.h"
#include "chat/schema/json_matcher.h"
#include "chat/schema/types.h"

namespace hearth::chat {
namespace {

constexpr std::string_view kFunctionsPrefix = "functions.";

ScriptStep harmony_json(const Union& shapes) {
  return {.value = std::make_shared<JsonMatcher>(shapes), .may_end = true, .reserved = "<|end|>"};
}

void add_harmony_calls(ScriptStep& step, ToolRules& tools) {
  const std::string channel = marker_token("<|channel|>");
  const std::string message = marker_token("<|message|>");
  const std::string as_json = ' ' + marker_token("<|constrain|>") + "json";
  for (const std::string_view name : tools.names()) {
    const auto arguments = [&tools, name] { return harmony_json(tools.arguments(name).objects); };
    // The model was trained on the first form, and the template shows it the second.
    step.options[fmt::format("{}commentary to=functions.{}{}{}", channel, name, as_json, message)] = arguments;
    step.options[fmt::format(" to=functions.{}{}commentary json{}", name, channel, message)] = arguments;
    if (name != "python" && !name.starts_with("browser.")) continue;
    const bool takes_code = name == "python" && !tools.arguments(name).binding;
    for (const std::string& type : {std::string(), std::string(" code"), as_json}) {
      ScriptStep::Next& next = step.options[fmt::format("{}analysis to={}{}{}", channel, name, type, message)];
      next = arguments;
      if (takes_code && type != as_json) next = [] { return ScriptStep{.free_text = true, .may_end = true}; };
    }
  }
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
      return json != nullptr ? harmony_json(*json) : ScriptStep{.free_text = true, .may_end = true};
    };
  }
  if (shape.tools == nullptr) return step;
  if (may_comment && !shape.must_call && shape.json == nullptr)
    step.options[channel + "commentary" + message] = then_another(false, false);
  add_harmony_calls(step, *shape.tools);
  return step;
}

}  // namespace

void HarmonyLexer::take(Piece piece, std::vector<Piece>& out) {
  if (header_ && piece.text == "<|message|>") return end_header(out);
  if (header_) return void(*header_ += piece.text);
  if (piece.marker == Marker::end_think) {
    if (body_ == Body::reasoning) out.push_back(std::move(piece));
    return end_message(out);
  }
  if (body_ == Body::json_or_code) {
    if (trim(piece.text).empty()) return;
    body_ = trim(piece.text).starts_with('{') ? Body::text : Body::code;
    if (body_ == Body::code) out.push_back({fmt::format(R"({{"{}":")", escape_json(parameter_for_code()))});
  }
  out.push_back(body_ == Body::code ? Piece{escape_json(piece.text)} : std::move(piece));
}

void HarmonyLexer::end_message(std::vector<Piece>& out) {
  if (std::exchange(body_, Body::text) == Body::code) out.push_back({"\"}"});
  header_.emplace();
}

void HarmonyLexer::end_header(std::vector<Piece>& out) {
  const std::string header = *std::exchange(header_, std::nullopt);
  const bool first = !std::exchange(begun_, true);
  const size_t to = header.find("to=");
  recipient_ = to == std::string::npos ? "" : header.substr(to + 3, header.find_first_of(" <", to) - to - 3);
  if (!recipient_.empty() && recipient_ != "user" && recipient_ != "assistant") {
    const bool built_in = !recipient_.starts_with(kFunctionsPrefix);
    if (built_in) body_ = Body::json_or_code;
    out.push_back({std::string(syntax_->call), Marker::call});
    out.push_back({recipient_.substr(built_in ? 0 : kFunctionsPrefix.size()).append(syntax_->after_name)});
  } else if (first && header.ends_with("analysis")) {
    body_ = Body::reasoning;
    out.push_back({std::string(syntax_->think), Marker::think});
  } else if (std::exchange(has_text_, true)) {
    out.push_back({"\n\n"});
  }
}

// The only parameter that the client's tool requires, or the only one that it has.
std::string HarmonyLexer::parameter_for_code() const {
  const auto tool = std::ranges::find(tools_, recipient_, &Tool::name);
  const Parameters parameters = tool == tools_.end() ? Parameters() : parameters_of(tool->parameters);
  if (parameters.required.size() == 1) return parameters.required[0];
  return parameters.types.size() == 1 ? parameters.types.begin()->first : "code";
}

std::unique_ptr<Matcher> make_harmony_matcher(const ReplyShape& shape) {
  return std::make_unique<ScriptMatcher>(harmony_header(shape, true));
}

}  // namespace hearth::chat
