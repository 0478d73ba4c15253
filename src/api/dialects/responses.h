// OpenAI's Responses API. The dialect is safe from any thread; a responder is for one.
#pragma once

#include <functional>
#include <map>

#include "api/dialects/openai_common.h"

namespace hearth::api {

// Where the items of stored responses are kept, as JSON text.
struct Transcripts {
  std::function<void(const std::string& id, const std::vector<std::string>& items)> keep;
  std::function<std::optional<std::vector<std::string>>(const std::string& id)> find;
};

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
  std::string name_space;
  std::string name;
  bool custom = false;  // its one argument, `input`, is free text
};

// `echoed` holds the request's fields that a response repeats. `store`, if set, gets the id and the output items.
std::unique_ptr<Responder> make_responses_responder(Json echoed, std::map<std::string, ResponsesTool> tools,
                                                    std::function<void(const std::string&, const Json&)> store);

}  // namespace hearth::api
