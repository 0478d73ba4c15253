// Anthropic's Messages API. The dialect is safe from any thread; a responder is for one.
#pragma once

#include "api/dialects/dialect.h"

namespace hearth::api {

// POST /v1/messages, and /v1/messages/count_tokens
class Anthropic final : public Dialect {
 public:
  Call read(const Field& body, const Settings& settings) override;
  Json error(int status, const Refusal& refusal) const override;
};

Json anthropic_error(int status, const Refusal& refusal);
std::unique_ptr<Responder> make_anthropic_responder(const std::string& id, std::string model, bool thinking,
                                                    bool prefill_only);

}  // namespace hearth::api
