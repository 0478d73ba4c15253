// Reads the input as a request's body in every dialect, and writes a reply to each request that is taken.
#include <nlohmann/json.hpp>

#include "api/dialects/anthropic.h"
#include "api/dialects/detect.h"
#include "api/dialects/infill.h"
#include "api/dialects/ollama.h"
#include "api/dialects/openai_chat.h"
#include "api/dialects/openai_completions.h"
#include "api/dialects/responses.h"
#include "base/check.h"
#include "base/log.h"

namespace hearth::api {
namespace {

void read_with(Dialect&& dialect, const Json& body) {
  Call call;
  {
    Document document(body);
    call = dialect.read(Field(document), {.model = "model"});
    if (document.fault) {
      HEARTH_CHECK(!document.fault->field.empty());
      dump(dialect.error(400, *document.fault));
      return;
    }
  }
  call.responder->open(1);
  call.responder->on_event(chat::Delta{chat::Delta::Kind::content, "text"}, 0);
  call.responder->on_event(scheduler::Finished(), 0);
  HEARTH_CHECK(call.responder->whole().contains("hearth"));
}

void read_request(const std::string& text) {
  const auto body = parse_body(text);
  if (!body) return;
  // The library's own builder is the reference, for all that it can read.
  const Json reference = Json::parse(text, nullptr, false);
  HEARTH_CHECK(reference.is_discarded() || reference.dump() == body->dump());

  detect_api(*body, false);
  read_with(OpenAiChat(), *body);
  read_with(OpenAiCompletions(), *body);
  read_with(Anthropic(), *body);
  read_with(OllamaChat(), *body);
  read_with(OllamaGenerate(), *body);
  if (!body->contains("response_fields")) read_with(LlamaInfill(), *body);
  read_with(Responses({[](const auto& /*id*/, const auto& /*items*/, const auto& /*conversation*/) {},
                       [&](const auto& /*id*/) { return std::vector{text}; }}),
            *body);
}

}  // namespace
}  // namespace hearth::api

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hearth::log::set_level(hearth::log::Level::error);
  hearth::api::read_request(std::string(data, data + size));
  return 0;
}
