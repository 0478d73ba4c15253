// Gemma 4, as its template of July 2026 has it. Calls, their results and the next reply are all in one turn of the
// model.
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "chat/exact_json.h"
#include "chat/format/family.h"
#include "chat/format/reply_families.h"
#include "chat/schema/inlined_schema.h"
#include "chat/schema/keywords.h"

namespace hearth::chat {
namespace {

constexpr std::string_view kEndOfGemma4Turn = "<turn|>\n";
constexpr std::string_view kOpenThought = "<|channel>thought\n";

// Writes texts and schemas in the model's notation.
class GemmaWriter {
 public:
  explicit GemmaWriter(Markup& out) : out_(out) {}

  void text(std::string_view text) { out_.trusted(kGemmaQuote).untrusted(text).trusted(kGemmaQuote); }

  void declaration(const Json& function) {
    const Json parameters = with_references_inlined(keyword_of(function, "parameters"));
    out_.untrusted("declaration:" + python_str(keyword_of(function, "name")) + "{description:");
    text(function.contains("description") ? python_str(function["description"]) : "");
    if (!parameters.empty()) {
      open(",parameters:{");
      if (!keyword_of(parameters, "properties").empty()) properties(parameters["properties"], false);
      if (!keyword_of(parameters, "required").empty()) field("required", parameters["required"]);
      if (parameters.contains("type")) field("type", type_of(parameters));
      close("}");
    }
    out_.untrusted("}");
  }

 private:
  static std::string type_of(const Json& schema) {
    return schema.contains("type") ? upper_case(python_str(schema["type"])) : "";
  }

  void open(std::string_view bracket) {
    out_.untrusted(bracket);
    begun_.push_back(false);
  }
  void close(std::string_view bracket) {
    out_.untrusted(bracket);
    begun_.pop_back();
  }
  Markup& comma() {
    out_.untrusted(begun_.back() ? "," : "");
    begun_.back() = true;
    return out_;
  }
  void field(const std::string& key, const Json& given) {
    comma().untrusted(key + ':');
    write_gemma_value(given, true, out_);
  }

  // With `only_other`, `listed` is a schema without properties, whose other keywords stand for them.
  void properties(const Json& listed, bool only_other) {
    constexpr std::string_view kStandard[] = {"description", "type", "properties", "required", "nullable"};
    comma();
    open("properties:{");
    for (const auto& [key, schema] : listed.is_object() ? members_by_key(listed) : members_by_key(Json::object())) {
      if (only_other && std::ranges::count(kStandard, key) > 0) continue;
      comma();
      open(key + ":{");
      property(*schema);
      close("}");
    }
    close("}");
  }

  void property(const Json& schema) {
    const auto given = [&](const char* key) {
      return !keyword_of(schema, key).empty() && schema[key] != Json("") && schema[key] != false;
    };
    const std::string type = type_of(schema);
    if (given("description")) field("description", python_str(schema["description"]));
    if (type == "STRING" && given("enum")) field("enum", schema["enum"]);
    if (type == "ARRAY" && given("items") && schema["items"].is_object()) items(schema["items"]);
    if (given("nullable")) field("nullable", true);
    if (type == "OBJECT") {
      const bool listed = keyword_of(schema, "properties").is_object();
      properties(listed ? schema["properties"] : schema, !listed);
      if (given("required")) field("required", schema["required"]);
    }
    field("type", type);
  }

  void items(const Json& schema) {
    comma();
    open("items:{");
    for (const auto& [key, item] : members_by_key(schema)) {
      if (item->is_null()) continue;
      if (key == "properties") {
        properties(*item, false);
      } else {
        field(key, key == "type" ? parse_json(upper_case(item->dump())) : *item);
      }
    }
    close("}");
  }

  Markup& out_;
  std::vector<bool> begun_;  // for each open bracket, whether a comma is due
};

class Gemma4Format final : public FamilyFormat {
 public:
  // The larger models are given an empty thought when they are not to reason.
  explicit Gemma4Format(bool large) : large_(large) {}

  std::string_view name() const override { return large_ ? "gemma-4" : "gemma-4-e"; }
  const ReplySyntax& reply_syntax() const override { return kGemma4ReplySyntax; }
  bool thinks_by_default() const override { return false; }
  engine::Sampling recommended_sampling(bool /*thinking*/) const override { return {.top_p = 0.95F, .top_k = 64}; }

  Markup finish_reply(const Message& rest, Stage stage) const override {
    Markup out;
    if (stage == Stage::reasoning) out.untrusted(rest.reasoning.value_or("")).trusted(reply_syntax().reasoning_closer);
    write_calls(rest.calls, out.untrusted(rest.content));
    return out.trusted(rest.calls.empty() && stage != Stage::after_call ? kEndOfGemma4Turn : "");
  }

 private:
  static bool is_model_turn_open(const InHistory& at) {
    return at.follows(Role::tool) || (at.follows(Role::assistant) && !at.before()->calls.empty());
  }

  size_t write_preamble(const Conversation& conversation, bool thinking, Turn& turn) const override {
    const Message* system = leading_system(conversation);
    if (system == nullptr && !thinking && conversation.tools.empty()) return 0;
    turn.markup.trusted(thinking ? "<|turn>system\n<|think|>\n" : "<|turn>system\n");
    if (system != nullptr) turn.markup.untrusted(strip_unicode(system->content));
    for (const Tool& tool : conversation.tools) {
      if (tool.definition.empty()) continue;
      GemmaWriter(turn.markup.trusted("<|tool>")).declaration(keyword_of(parse_json(tool.definition), "function"));
      turn.markup.trusted("<tool|>");
    }
    turn.markup.trusted(kEndOfGemma4Turn);
    return system != nullptr ? 1 : 0;
  }

  void write_text(const InHistory& at, Markup& out) const override {
    if (is_model_turn_open(at)) out.trusted(kEndOfGemma4Turn);
    out.trusted(at.message().role == Role::system ? "<|turn>system\n" : "<|turn>user\n");
    out.untrusted(strip_unicode(at.message().content)).trusted(kEndOfGemma4Turn);
  }

  void write_results(const InHistory& at, size_t count, Markup& out) const override {
    if (!is_model_turn_open(at)) out.trusted("<|turn>model\n");
    for (InHistory result = at; result.index < at.index + count; ++result.index) {
      out.trusted("<|tool_response>response:").untrusted(result.tool_name()).untrusted("{value:");
      GemmaWriter(out).text(result.message().content);
      out.trusted("}<tool_response|>");
    }
  }

  // The template puts the text of a reply after its calls' results. Here it stays where the model wrote it.
  void write_reply(const InHistory& at, Markup& out) const override {
    const Message& message = at.message();
    if (!is_model_turn_open(at)) out.trusted("<|turn>model\n");
    if (at.replayable && !message.reasoning.value_or("").empty()) {
      out.trusted(kOpenThought).untrusted(*message.reasoning).trusted(reply_syntax().reasoning_closer);
    }
    write_calls(message.calls, out.untrusted(strip_unicode(message.content)));
    if (message.calls.empty()) out.trusted(kEndOfGemma4Turn);
  }

  static void write_calls(std::span<const ToolCall> calls, Markup& out) {
    for (const ToolCall& call : calls) {
      out.trusted(kGemma4ReplySyntax.call).untrusted("call:" + call.name);
      const Json arguments = parse_arguments(call.arguments);
      if (arguments.is_object()) {
        write_gemma_value(arguments, false, out);
      } else {
        out.untrusted('{' + (arguments.is_null() ? "" : call.arguments) + '}');
      }
      out.trusted(kGemma4ReplySyntax.end_call);
    }
  }

  void write_generation_prompt(const Conversation& /*conversation*/, const InHistory& at,
                               Rendering& out) const override {
    out.in_reasoning = out.thinking && at.follows(Role::tool);
    if (out.in_reasoning) out.generation_prompt.trusted(kOpenThought);
    if (is_model_turn_open(at)) return;
    out.generation_prompt.trusted("<|turn>model\n");
    if (large_ && !out.thinking) out.generation_prompt.trusted(kOpenThought).trusted("<channel|>");
  }

  const bool large_;
};

}  // namespace

std::unique_ptr<Format> recognise_gemma4(const TemplateText& source) {
  if (!source.has("<|turn>system\n", "<|think|>", "declaration:", "<|tool_call>call:", "<|tool_response>", kGemmaQuote))
    return nullptr;
  return std::make_unique<Gemma4Format>(source.has("<|channel>thought\n<channel|>"));
}

}  // namespace hearth::chat
