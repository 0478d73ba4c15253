// llama-server's POST /infill. The dialect is safe from any thread.
#pragma once

#include "api/dialects/openai_common.h"

namespace hearth::api {

class LlamaInfill final : public OpenAiDialect {
 public:
  Call read(const Field& body, const Settings& settings) override;
};

}  // namespace hearth::api
