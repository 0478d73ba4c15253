// OpenAI's Chat Completions API. Safe from any thread.
#pragma once

#include "api/dialects/openai_common.h"

namespace hearth::api {

// POST /v1/chat/completions
class OpenAiChat final : public OpenAiDialect {
 public:
  Call read(const Field& body, const Settings& settings) override;
};

}  // namespace hearth::api
