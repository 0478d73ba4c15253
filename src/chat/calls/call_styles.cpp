#include "chat/calls/call_styles.h"

#include "chat/calls/script_matcher.h"
#include "chat/calls/table_call_parser.h"
#include "chat/calls/tag_call_matcher.h"
#include "chat/calls/xml_call_matcher.h"
#include "chat/calls/xml_call_parser.h"
#include "chat/schema/notation_matcher.h"

namespace hearth::chat {
namespace {

constexpr std::string_view kIdDigits = "0123456789";
constexpr std::string_view kIdCharacters = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
constexpr size_t kCallIdLength = 9;

// Makes the steps of a ScriptMatcher from the texts of a syntax. Each step holds a copy, to make the next.
struct CallScript {
  // The text as an option has it: where the vocabulary has a token for a marker, that token must be written.
  std::string spelled(std::string_view text) const {
    std::string option;
    while (!text.empty()) {
      const size_t marker = vocabulary->marker_at(text);
      option += marker > 0 ? marker_token(text.substr(0, marker)) : std::string(1, text[0]);
      text.remove_prefix(std::max<size_t>(marker, 1));
    }
    return option;
  }

  // An option of `start`, which is spelled already, and then `text`, which may hold an id.
  void add_text(ScriptStep& step, const std::string& start, std::string_view text, const ScriptStep::Next& next) const {
    const size_t at = text.find(kCallId);
    if (at == std::string_view::npos) {
      step.options[start + spelled(text)] = next;
      return;
    }
    step.options[start + spelled(text.substr(0, at))] = [*this, after = spelled(text.substr(at + kCallId.size())),
                                                         next] { return id(0, after, next); };
  }

  ScriptStep id(size_t length, const std::string& after, const ScriptStep::Next& next) const {
    const bool is_index = syntax->ids == CallIds::index;
    ScriptStep step;
    if (length == kCallIdLength || (is_index && length > 0)) step.options[after] = next;
    if (length == kCallIdLength) return step;
    for (const char byte : is_index ? kIdDigits : kIdCharacters)
      step.options[{byte}] = [*this, length, after, next] { return id(length + 1, after, next); };
    return step;
  }

  void add_calls(ScriptStep& step, std::string_view before) const {
    const std::string start = spelled(before) + spelled(syntax->before_name);
    if (syntax->style == CallStyle::tags) {
      step.options[start] = [*this] { return after_call(std::make_shared<TagCallMatcher>(*syntax, *tools)); };
      return;
    }
    // Where nothing else does, the opening bracket ends the name.
    const char* bracket = syntax->style == CallStyle::python ? "(" : syntax->style == CallStyle::gemma ? "{" : "";
    for (const std::string_view name : tools->names()) {
      add_text(step, start + std::string(name) + bracket, syntax->after_name,
               [*this, name, bracket] { return arguments(tools->arguments(name).objects, bracket); });
    }
  }

  ScriptStep arguments(const Union& objects, std::string_view bracket) const {
    std::shared_ptr<Matcher> value = std::make_shared<JsonMatcher>(objects);
    if (!bracket.empty()) value = std::make_shared<NotationMatcher>(objects, notation_of(syntax->style));
    value->take_text(bracket);
    if (syntax->after_arguments.empty()) return after_call(std::move(value));
    ScriptStep step{std::move(value)};
    add_text(step, "", syntax->after_arguments, [*this] { return after_call(nullptr); });
    return step;
  }

  // What may follow a call, whose last part is `value`.
  ScriptStep after_call(std::shared_ptr<const Matcher> value) const {
    ScriptStep step{.value = std::move(value), .may_end = syntax->close.empty()};
    if (syntax->close.empty()) return step;
    step.options[spelled(syntax->close)] = nullptr;
    if (!single) add_calls(step, syntax->separator);
    return step;
  }

  const CallSyntax* syntax;
  ToolRules* tools;
  const engine::Vocabulary* vocabulary;
  bool single;
};

}  // namespace

Notation notation_of(CallStyle style) {
  return style == CallStyle::python ? Notation::python : style == CallStyle::gemma ? Notation::gemma : Notation::json;
}

std::unique_ptr<CallParser> make_call_parser(const CallSyntax& syntax, std::span<const Tool> tools) {
  if (syntax.style == CallStyle::xml) return std::make_unique<XmlCallParser>(tools);
  return std::make_unique<TableCallParser>(syntax, tools);
}

std::unique_ptr<Matcher> make_call_matcher(const CallSyntax& syntax, ToolRules& tools,
                                           const engine::Vocabulary& vocabulary, bool single) {
  const CallScript script{&syntax, &tools, &vocabulary, single};
  ScriptStep step;
  if (syntax.style == CallStyle::xml) {
    script.add_text(step, "", syntax.call,
                    [script] { return script.after_call(std::make_shared<XmlCallMatcher>(*script.tools)); });
  } else {
    script.add_calls(step, syntax.open);
  }
  return std::make_unique<ScriptMatcher>(std::move(step));
}

}  // namespace hearth::chat
