// OpenAI's Completions API. Safe from any thread.
#pragma once

#include "api/dialects/openai_common.h"

namespace hearth::api {

// POST /v1/completions
class OpenAiCompletions final : public OpenAiDialect {
 public:
  Call read(const Field& body, const Settings& settings) override;
};

}  // namespace hearth::api
