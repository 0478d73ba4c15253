#include "api/dialects/openai_common.h"

#include <nlohmann/json.hpp>

namespace hearth::api {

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
  const std::string_view mode = choice.is_object() ? "required" : choice.string().value_or("auto");
  if (choice.is_object() && choice["type"].text() == "allowed_tools")
    choice["type"].reject("cannot be allowed_tools; name one function, or send only the tools that are allowed");
  if (choice.is_object())
    rules.tool_name = (choice["function"] ? choice["function"] : choice)["name"].required().text();
  if (mode == "none") {
    rules.tool_choice = chat::ToolChoice::none;
  } else if (mode == "required") {
    rules.tool_choice = chat::ToolChoice::required;
  } else if (mode != "auto") {
    choice.reject("must be auto, none, required or a function");
  }
}

void read_one_choice(const Field& count) {
  if (count.integer(1).value_or(1) != 1) count.reject("must be 1; send the request again for another reply");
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
  return openai_error(500, {.message = finished.detail});
}

Json openai_usage(const explain::Usage& usage) {
  return {{"prompt_tokens", usage.prompt_tokens},
          {"completion_tokens", usage.completion_tokens},
          {"total_tokens", usage.prompt_tokens + usage.completion_tokens},
          {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}},
          {"completion_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}}};
}

}  // namespace hearth::api
