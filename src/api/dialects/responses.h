// OpenAI's Responses API. The dialect is safe from any thread; a responder is for one.
#pragma once

#include <functional>
#include <map>

#include "api/dialects/openai_common.h"
#include "api/dialects/responses_items.h"

namespace hearth::api {

// POST /v1/responses
class Responses final : public OpenAiDialect {
 public:
  explicit Responses(Transcripts transcripts) : transcripts_(std::move(transcripts)) {}

  Call read(const Field& body, const Settings& settings) override;

 private:
  Transcripts transcripts_;
};

// The model sees every tool as a plain function. This is what the client calls it.
struct ResponsesTool {
  enum class Kind { function, custom, search, built_in };

  std::string name_space;
  std::string name;
  Kind kind = Kind::function;
};

using StoreResponse = std::function<void(const std::string& id, const Json& output, const Hash& conversation)>;

// `echoed` holds the request's fields that a response repeats. `store` may be empty.
std::unique_ptr<Responder> make_responses_responder(const std::string& id, Json echoed,
                                                    std::map<std::string, ResponsesTool> tools, StoreResponse store);

}  // namespace hearth::api
