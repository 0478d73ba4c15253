#include "api/dialects/common_fields.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "chat/exact_json.h"

namespace hearth::api {
namespace {

// Each is searched for after every token.
constexpr size_t kMostStops = 64;
constexpr size_t kLongestStop = 1024;
// Names are repeated: a model's in every event, and a namespace's in each of its tools.
constexpr size_t kLongestName = 1024;
// An agent with many MCP servers sends some hundreds.
constexpr size_t kMostTools = 4096;
constexpr std::pair<std::string_view, size_t> kEffortBudgets[] = {{"minimal", 256}, {"low", 2048}, {"medium", 8192}};

template <class T>
std::optional<T> first_of(std::optional<T> given, std::optional<T> otherwise) {
  return given ? given : otherwise;
}

}  // namespace

void read_options(const Field& body, const ReplyDefaults& defaults, scheduler::Request& request) {
  scheduler::SamplingChoices& sampling = request.sampling = defaults.sampling;
  const auto read = [](std::optional<float>& choice, const Field& field, double least, double most) {
    choice = first_of(field.number(least, most), choice);
  };
  read(sampling.temperature, body["temperature"], 0, 2);
  read(sampling.top_p, body["top_p"], 0, 1);
  // vLLM's clients send -1 for no limit.
  if (const auto top_k = body["top_k"].integer(-1)) sampling.top_k = std::clamp<int64_t>(*top_k, 0, 1 << 30);
  read(sampling.min_p, body["min_p"], 0, 1);
  read(sampling.repetition_penalty, body.either("repetition_penalty", "repeat_penalty"), 0.01, 10);
  read(sampling.frequency_penalty, body["frequency_penalty"], -2, 2);
  read(sampling.presence_penalty, body["presence_penalty"], -2, 2);
  if (const auto seed = body["seed"].integer(std::numeric_limits<int64_t>::min())) sampling.seed = seed;
  for (const auto& [key, bias] : body["logit_bias"].members()) {
    int64_t token = 0;
    const auto parsed = std::from_chars(key.data(), key.data() + key.size(), token);
    if (parsed.ec != std::errc() || parsed.ptr != key.data() + key.size()) bias.reject("must be named by a token id");
    sampling.logit_bias.emplace_back(token, bias.number(-100, 100).value_or(0));
  }
  request.streamed = body["stream"].boolean().value_or(false);

  const Field kwargs = body["chat_template_kwargs"];
  std::string& variables = request.conversation.template_variables;
  if (kwargs.is_object()) variables = json_text(kwargs);
  if (io::json_exceeds(variables, chat::kMaxJsonDepth, io::kMostMembers<chat::Json>)) {
    kwargs.reject(fmt::format("may hold objects of {} members at most", io::kMostMembers<chat::Json>));
  }
  if (const auto thinking = (kwargs["enable_thinking"] ? kwargs : body)["enable_thinking"].boolean()) {
    request.conversation.thinking = thinking;
  }
  if (const auto budget = (kwargs["thinking_budget"] ? kwargs : body)["thinking_budget"].integer(0)) {
    request.rules.thinking_budget = budget;
  }
  if (const auto effort = kwargs["reasoning_effort"].string()) request.conversation.effort = lower_case(trim(*effort));
  if (const auto preserve = kwargs["preserve_thinking"].boolean()) {
    request.conversation.reasoning_history =
        *preserve ? chat::ReasoningHistory::keep : chat::ReasoningHistory::as_template;
  }
  request.rules.loop_guard = defaults.loop_guard;
  if (defaults.no_thinking) request.conversation.thinking = false;
}

std::optional<size_t> read_max_tokens(const Field& count, const ReplyDefaults& defaults) {
  // llama-server's clients send -1 for no limit.
  if (count && count.json() == -1) return SIZE_MAX;
  return first_of<size_t>(count.integer(1), defaults.max_tokens);
}

std::string read_model(const Field& body, const Settings& settings) {
  const std::string asked = body["model"] ? read_name(body["model"]) : settings.model;
  return settings.names_itself ? settings.model : asked;
}

std::string read_name(const Field& name) {
  const std::string_view text = name.required().text();
  if (text.size() <= kLongestName) return std::string(text);
  name.reject(fmt::format("may be {} bytes long at most", kLongestName));
  return "";
}

std::string place_of(std::string_view list, size_t index) { return fmt::format("{}[{}]", list, index); }

std::vector<std::string> read_stop(const Field& stop) {
  std::vector<std::string> strings = stop.strings();
  std::erase(strings, "");
  if (strings.size() > kMostStops ||
      std::ranges::any_of(strings, [](auto& one) { return one.size() > kLongestStop; })) {
    stop.reject(fmt::format("may hold {} strings of {} bytes at most", kMostStops, kLongestStop));
  }
  return strings;
}

void read_effort(const Field& effort, scheduler::Request& request) {
  if (!effort.string()) return;
  // Typed by hand into a client's settings, and a name that is not known is no error.
  const std::string name = lower_case(trim(effort.text()));
  request.conversation.thinking = name != "none";
  request.conversation.effort = name;
  // Any other name, such as "high" or "max", sets no limit.
  for (const auto& [known, budget] : kEffortBudgets) {
    if (name == known) request.rules.thinking_budget = budget;
  }
}

void read_format(const Field& format, const Field& details, scheduler::Request& request) {
  const std::string_view type = format ? format["type"].required().text() : "text";
  if (type != "text") request.schema_field = format.path();
  if (type == "json_object") {
    request.rules.json_schema = kAnyObject;
  } else if (type == "json_schema") {
    request.rules.strict = details["strict"].boolean().value_or(false);
    read_schema(details["schema"], details["description"].text(), request);
  } else if (type != "text") {
    format["type"].reject("must be text, json_object or json_schema");
  }
}

void read_schema(const Field& schema, std::string_view description, scheduler::Request& request) {
  if (!schema.required().is_object()) return schema.reject("must be an object");
  request.rules.json_schema = json_text(schema);
  if (request.rules.tool_choice == chat::ToolChoice::required) return;
  request.conversation.reply_schema = chat::python_json(schema.json());
  add_paragraph(request.conversation.reply_schema, description);
}

void add_paragraph(std::string& text, std::string_view more) {
  if (!text.empty() && !more.empty()) text += "\n\n";
  text += more;
}

std::string json_text(const Field& field) {
  return !field || field.is_string() ? std::string(field.text()) : chat::compact_json(field.json());
}

chat::Message& open_reply(chat::Conversation& conversation, const std::string& place) {
  std::vector<chat::Message>& messages = conversation.messages;
  if (messages.empty() || messages.back().role != chat::Role::assistant)
    messages.push_back({.role = chat::Role::assistant, .reasoning = "", .place = place});
  return messages.back();
}

bool continue_last_reply(chat::Conversation& conversation) {
  std::vector<chat::Message>& messages = conversation.messages;
  if (messages.empty() || messages.back().role != chat::Role::assistant || !messages.back().calls.empty()) return false;
  if (messages.back().content.empty()) return false;
  conversation.reply_start = std::move(messages.back().content);
  conversation.thinking = false;
  messages.pop_back();
  return true;
}

std::string introduce_tools(std::span<chat::Tool> tools) {
  std::string text = tools.size() == 1 ? "This function is" : "These functions are";
  text += " now available too:\n<tools>\n";
  for (chat::Tool& tool : tools) text.append(std::exchange(tool.definition, {})).append("\n");
  return text + "</tools>";
}

std::vector<Field> tools_of(const Field& list, size_t earlier) {
  if (!list.is_array() || earlier + list.json().size() <= kMostTools) return list.items();
  list.reject(fmt::format("makes more than the {} tools that a request may have", kMostTools));
  return {};
}

// Most agents send one with every request, so it is not logged.
void omit_tool(const Field& tool, std::string place) {
  tool.attachments().omitted.add({"tool", "this server has no built-in tool of its type", std::move(place)});
}

chat::Tool make_tool(const std::string& name, std::string_view description, const Field& parameters,
                     std::string place) {
  if (parameters && !parameters.is_object()) parameters.reject("must be an object");
  // As python_json would write the whole, without a copy of the schema to put in it.
  std::string definition = fmt::format(R"({{"type": "function", "function": {{"name": "{}", "description": "{}"{}}}}})",
                                       chat::escape_json(name), chat::escape_json(description),
                                       parameters ? R"(, "parameters": )" + chat::python_json(parameters.json()) : "");
  return {name, std::move(definition), json_text(parameters), std::move(place)};
}

}  // namespace hearth::api
