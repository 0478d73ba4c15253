#include "api/dialects/openai_common.h"

#include <nlohmann/json.hpp>

#include "api/dialects/common_fields.h"

namespace hearth::api {
namespace {

// A tool that OpenAI's servers would run has only a type, which is the name of none of the request's.
std::string name_of_chosen(const Field& tool) {
  const std::string_view type = tool.required()["type"].string().value_or("function");
  if (type != "function" && type != "custom") return std::string(type);
  const Field nested = tool.either("function", "custom");
  return flat_name(tool["namespace"].text(), (nested ? nested : tool)["name"].required().text());
}

Json chance_json(const scheduler::TokenChance& chance) {
  // JSON has no infinity.
  return {{"token", chance.bytes},
          {"logprob", std::max(chance.logprob, -9999.0F)},
          {"bytes", std::vector<uint8_t>(chance.bytes.begin(), chance.bytes.end())}};
}

}  // namespace

Json OpenAiDialect::error(int status, const Refusal& refusal) const { return openai_error(status, refusal); }

chat::Role read_role(const Field& role) {
  const std::string_view name = role.required().text();
  if (name == "system" || name == "developer") return chat::Role::system;
  if (name == "assistant") return chat::Role::assistant;
  if (name == "tool" || name == "function") return chat::Role::tool;
  if (name != "user") role.reject("must be system, developer, user, assistant or tool");
  return chat::Role::user;
}

void read_openai_tool_choice(const Field& body, chat::ReplyRules& rules) {
  rules.parallel_calls = body["parallel_tool_calls"].boolean().value_or(true);
  const Field choice = body["tool_choice"];
  std::string_view mode = choice.is_object() ? "required" : choice.string().value_or("auto");
  if (choice.is_object() && choice["type"].text() == "allowed_tools") {
    // Chat has these two fields one level down.
    const Field allowed = choice["allowed_tools"] ? choice["allowed_tools"] : choice;
    mode = allowed["mode"].string().value_or("auto");
    rules.allowed_tools.emplace();
    for (const Field& tool : tools_of(allowed["tools"].required()))
      rules.allowed_tools->push_back(name_of_chosen(tool));
  } else if (choice.is_object()) {
    rules.allowed_tools = {{name_of_chosen(choice)}};
  }
  if (mode == "none") {
    rules.tool_choice = chat::ToolChoice::none;
  } else if (mode == "required") {
    rules.tool_choice = chat::ToolChoice::required;
  } else if (mode != "auto") {
    choice.reject("must be auto, none, required or a function");
  }
}

std::string flat_name(std::string_view name_space, std::string_view name) {
  return name_space.empty() ? std::string(name) : fmt::format("{}.{}", name_space, name);
}

chat::Tool make_custom_tool(const std::string& name, std::string description, std::string_view grammar,
                            std::string place) {
  if (!grammar.empty()) add_paragraph(description, fmt::format("The input follows this grammar:\n{}", grammar));
  Document parameters(
      Json{{"type", "object"}, {"properties", {{"input", {{"type", "string"}}}}}, {"required", {"input"}}});
  return make_tool(name, description, Field(parameters), std::move(place));
}

std::string custom_arguments(std::string_view input) { return Json{{"input", input}}.dump(); }

std::string custom_input(const std::string& arguments) {
  const Json parsed = chat::parse_json(arguments);
  return parsed.contains("input") && parsed["input"].is_string() ? parsed["input"].get<std::string>() : arguments;
}

Json openai_error(int status, const Refusal& refusal) {
  Json error = {{"message", refusal.message},
                {"type", status >= 500 ? "server_error" : "invalid_request_error"},
                {"param", refusal.field.empty() ? Json() : Json(refusal.field)},
                {"code", nullptr}};
  if (status == 401) error["code"] = "invalid_api_key";
  if (status == 429) error["code"] = "rate_limit_exceeded";
  // Clients look for this code or these words, and then compact their history.
  if (refusal.kind == Refusal::Kind::too_long) error["code"] = "context_length_exceeded";
  if (refusal.kind == Refusal::Kind::too_long && refusal.message.empty()) {
    error["message"] = fmt::format(
        "This model's maximum context length is {} tokens. However, your messages resulted in {} tokens, which "
        "exceeds the context window. Please reduce the length of the messages.",
        refusal.context_tokens, refusal.prompt_tokens);
  }
  return {{"error", error}};
}

std::optional<Json> openai_failure(const scheduler::Finished& finished) {
  if (!finished.broken()) return std::nullopt;
  if (finished.ending == scheduler::Ending::failed) return openai_error(500, {.message = finished.detail});
  // An error inside a stream has no status, so agents judge it by its text. pi, OpenCode and OpenClaw try again on
  // "service unavailable", Hermes on "connection closed", and Qwen Code and Cline on a code that is a status.
  Json failure =
      openai_error(503, {.message = fmt::format("service unavailable, connection closed: {}", finished.detail)});
  failure["error"]["code"] = "503";
  return failure;
}

Json logprobs_json(const scheduler::Logprobs& logprobs) {
  Json entry = chance_json(logprobs.chosen);
  entry["top_logprobs"] = Json::array();
  for (const auto& chance : logprobs.top) entry["top_logprobs"].push_back(chance_json(chance));
  return entry;
}

Json openai_usage(const explain::Usage& usage) {
  return {{"prompt_tokens", usage.prompt_tokens},
          {"completion_tokens", usage.completion_tokens},
          {"total_tokens", usage.prompt_tokens + usage.completion_tokens},
          {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
          {"completion_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}}};
}

}  // namespace hearth::api
