// What OpenAI's three APIs share. Safe from any thread.
#pragma once

#include "api/dialects/dialect.h"

namespace hearth::api {

// The error shape that OpenAI's three APIs share.
class OpenAiDialect : public Dialect {
 public:
  Json error(int status, const Refusal& refusal) const override;
};

chat::Role read_role(const Field& role);
// tool_choice and parallel_tool_calls.
void read_openai_tool_choice(const Field& body, chat::ReplyRules& rules);
// What the model calls a tool.
std::string flat_name(std::string_view name_space, std::string_view name);

// A custom tool takes free text, which the model writes as the one argument of a function.
chat::Tool make_custom_tool(const std::string& name, std::string description, std::string_view grammar,
                            std::string place);
std::string custom_arguments(std::string_view input);
std::string custom_input(const std::string& arguments);

Json openai_error(int status, const Refusal& refusal);
// For a reply that failed, or that the server cut off.
std::optional<Json> openai_failure(const scheduler::Finished& finished);
// Of one token, as chat completions have them.
Json logprobs_json(const scheduler::Logprobs& logprobs);
// As chat completions and completions report it.
Json openai_usage(const explain::Usage& usage);

}  // namespace hearth::api
