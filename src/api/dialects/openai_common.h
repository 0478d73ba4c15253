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
void read_one_choice(const Field& count);

Json openai_error(int status, const Refusal& refusal);
// For a reply that failed, or that the server cut off.
std::optional<Json> openai_failure(const scheduler::Finished& finished);
// As chat completions and completions report it.
Json openai_usage(const explain::Usage& usage);

}  // namespace hearth::api
