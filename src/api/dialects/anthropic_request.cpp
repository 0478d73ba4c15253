#include <map>
#include <nlohmann/json.hpp>

#include "api/dialects/anthropic.h"
#include "api/dialects/attachments.h"
#include "api/dialects/built_in_tools.h"
#include "api/dialects/common_fields.h"
#include "base/units.h"

namespace hearth::api {
namespace {

using chat::Role;

// Claude Code's first system block. It differs between conversations, and is not meant for the model.
constexpr std::string_view kBillingHeader = "x-anthropic-billing-header:";
// A short reference stands for a tool's whole definition. No context holds this much of them.
constexpr size_t kMostReferredBytes = 16 * kMiB;

class MessagesReader {
 public:
  explicit MessagesReader(chat::Conversation& conversation) : conversation_(conversation) {}

  // A deferred tool is shown where it is referred to, so that loading one leaves the start of the prompt alone.
  void read_tools(const Field& tools) {
    size_t index = 0;
    for (const Field& field : tools_of(tools)) {
      const std::string place = place_of("tools", index++);
      const Field schema = field.required()["input_schema"];
      const std::string_view type = field["type"].string().value_or("custom");
      std::optional<chat::Tool> tool;
      if (schema || type == "custom") {
        tool = make_tool(read_name(field["name"]), field["description"].text(), schema.required(), place);
        tool->strict = field["strict"].boolean().value_or(false);
      } else if (field["name"]) {
        tool = make_built_in_tool(type, read_name(field["name"]), place);
      }
      if (!tool) {
        omit_tool(field, place);
        continue;
      }
      if (field["defer_loading"].boolean().value_or(false)) deferred_[tool->name] = introduce_tools({&*tool, 1});
      conversation_.tools.push_back(std::move(*tool));
    }
  }

  void read_system(const Field& system, const std::string& place) {
    system.attachments().place = place;
    if (std::string text = joined(system); !text.empty()) add(Role::system, std::move(text), place);
  }

  void read_message(const Field& message, const std::string& place) {
    const std::string_view role = message.required()["role"].required().text();
    const Field content = message["content"];
    message.attachments().place = place;
    if (role == "system") return read_system(content, place);
    if (role == "assistant") return read_reply(content, place);
    if (role != "user") return message["role"].reject("must be user, assistant or system");

    std::optional<Joiner> text;
    const size_t before = conversation_.messages.size();
    for (const Field& block : parts_of(content)) {
      if (block.is_object() && block["type"].text() == "tool_result") {
        const bool failed = block["is_error"].boolean().value_or(false);
        add(Role::tool, (failed ? "Error: " : "") + joined(block["content"]), place);
        conversation_.messages.back().call_id = json_text(block["tool_use_id"]);
      } else {
        (text ? *text : text.emplace()).add(block, text_of(block));
      }
    }
    if (text || conversation_.messages.size() == before) add(Role::user, text ? text->take() : "", place);
  }

 private:
  void add(Role role, std::string content, const std::string& place) {
    conversation_.messages.push_back({.role = role, .content = std::move(content), .place = place});
  }

  void read_reply(const Field& content, const std::string& place) {
    chat::Message& reply = open_reply(conversation_, place);
    for (const Field& block : parts_of(content)) {
      const std::string_view type = block.is_object() ? block["type"].text() : "text";
      if (type == "thinking") {
        *reply.reasoning += block["thinking"].text();
      } else if (type == "tool_use") {
        reply.calls.push_back(
            {std::string(block["name"].required().text()), json_text(block["input"]), json_text(block["id"])});
      } else if (type == "redacted_thinking") {
        omit(block, "item", "it is reasoning that only its provider can decrypt");
      } else {
        reply.content += text_of(block);
      }
    }
  }

  std::string joined(const Field& content) {
    Joiner whole;
    for (const Field& block : parts_of(content)) {
      std::string_view text = text_of(block);
      if (text.starts_with(kBillingHeader)) text.remove_prefix(std::min(text.find('\n'), text.size()));
      whole.add(block, text);
    }
    return whole.take();
  }

  // Good until the next call.
  std::string_view text_of(const Field& block) {
    const std::string_view type = block.is_object() ? block["type"].text() : "";
    if (type != "tool_reference") return notice_ = read_part(block);
    const std::string_view name = block["tool_name"].required().text();
    const auto tool = deferred_.find(name);
    if (tool == deferred_.end()) return notice_ = fmt::format("The tool {} is available.", name);
    referred_bytes_ += tool->second.size();
    if (referred_bytes_ <= kMostReferredBytes) return tool->second;
    block.reject(fmt::format("takes the tools that are referred to beyond {}", format_size(kMostReferredBytes)));
    return "";
  }

  chat::Conversation& conversation_;
  std::map<std::string, std::string, std::less<>> deferred_;  // the text for a reference to each
  size_t referred_bytes_ = 0;
  std::string notice_;
};

void read_tool_choice(const Field& choice, chat::ReplyRules& rules) {
  const std::string_view type = choice ? choice["type"].required().text() : "auto";
  if (type == "none") {
    rules.tool_choice = chat::ToolChoice::none;
  } else if (type == "any" || type == "tool") {
    rules.tool_choice = chat::ToolChoice::required;
    if (type == "tool") rules.allowed_tools = {{read_name(choice["name"])}};
  } else if (type != "auto") {
    choice["type"].reject("must be auto, any, tool or none");
  }
  rules.parallel_calls = !choice["disable_parallel_tool_use"].boolean().value_or(false);
}

}  // namespace

Call Anthropic::read(const Field& body, const Settings& settings) {
  scheduler::Request request;
  chat::Conversation& conversation = request.conversation;
  MessagesReader reader(conversation);
  reader.read_tools(body["tools"]);
  reader.read_system(body["system"], "system");
  const std::vector<Field> messages = body["messages"].required().items();
  if (messages.empty()) body["messages"].reject("must not be empty");
  for (size_t i = 0; i < messages.size(); ++i) reader.read_message(messages[i], place_of("messages", i));

  // In this API thinking is off unless asked for, and the effort does not turn it on.
  const Field thinking = body["thinking"];
  conversation.thinking = thinking && thinking["type"].required().text() != "disabled";
  if (*conversation.thinking) read_effort(body["output_config"]["effort"], request);
  if (const auto budget = thinking["budget_tokens"].integer(0)) request.rules.thinking_budget = budget;
  read_options(body, settings.defaults, request);
  // That is how this API is asked to warm its cache.
  request.prefill_only = body["max_tokens"] && body["max_tokens"].json() == 0;
  if (request.prefill_only && request.streamed) body["stream"].reject("cannot be true where max_tokens is 0");
  if (!request.prefill_only) request.max_tokens = read_max_tokens(body["max_tokens"], settings.defaults);
  request.stop = read_stop(body["stop_sequences"]);
  read_tool_choice(body["tool_choice"], request.rules);
  const Field format = body["output_config"]["format"] ? body["output_config"]["format"] : body["output_format"];
  read_format(format, format, request);
  continue_last_reply(conversation);
  auto responder =
      make_anthropic_responder(settings.id, read_model(body, settings), *conversation.thinking, request.prefill_only);
  return {std::move(request), std::move(responder)};
}

Json Anthropic::error(int status, const Refusal& refusal) const { return anthropic_error(status, refusal); }

}  // namespace hearth::api
