#include "api/call_reader.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "api/caller.h"
#include "api/dialects/anthropic.h"
#include "api/dialects/infill.h"
#include "api/dialects/ollama.h"
#include "api/dialects/openai_chat.h"
#include "api/dialects/openai_completions.h"
#include "base/text.h"
#include "chat/tool_results.h"

namespace hearth::api {
namespace {

// None has a state of its own.
Dialect& shared_dialect(Api api) {
  static OpenAiChat chat;
  static OpenAiCompletions completions;
  static Responses responses({});
  static Anthropic anthropic;
  static OllamaChat ollama_chat;
  static OllamaGenerate ollama_generate;
  static LlamaInfill infill;
  const std::array<Dialect*, kApiNames.size()> dialects = {&chat,        &completions,     &responses, &anthropic,
                                                           &ollama_chat, &ollama_generate, &infill};
  return *dialects[static_cast<size_t>(api)];
}

}  // namespace

const Dialect& dialect_of(Api api) { return shared_dialect(api); }

Result<Json, Refusal> read_json(const HttpRequest& request, std::string body, std::optional<Api>& api) {
  if (const auto forced = request.query.find("dialect"); !api && forced != request.query.end()) {
    const auto name = std::ranges::find(kApiNames, forced->second);
    if (name == kApiNames.end()) {
      return tl::unexpected(
          Refusal{.field = "dialect", .message = fmt::format("dialect must be one of {}", fmt::join(kApiNames, ", "))});
    }
    api = static_cast<Api>(name - kApiNames.begin());
  }
  auto json = parse_body(std::move(body));
  HEARTH_TRY(json);
  if (!api) api = detect_api(*json, request.headers.contains("anthropic-version"));
  return json;
}

Result<Call, Refusal> read_call(const HttpRequest& request, Document document, Api api, const Reader& reader) {
  const Person& person = reader.person;
  document.attachments =
      std::make_shared<Attachments>(Attachments{.wanted = reader.sees_images, .group = person.group});
  Attachments& attachments = *document.attachments;
  Call call = api == Api::responses ? Responses(reader.transcripts).read(Field(document), reader.settings)
                                    : shared_dialect(api).read(Field(document), reader.settings);
  if (document.fault) return tl::unexpected(*document.fault);
  chat::Conversation& conversation = call.request.conversation;
  if (attachments.refusal && chat::is_just_written(conversation, attachments.refusal->field)) {
    return tl::unexpected(*attachments.refusal);
  }
  conversation.images = std::move(attachments.images);
  call.request.omitted = std::move(attachments.omitted);
  chat::pair_results(conversation.messages);
  if (const std::string mode = lower_case(request.header("x-hearth-stabilize")); !mode.empty()) {
    const auto name = std::ranges::find(chat::kStabilizeNames, mode);
    if (name == chat::kStabilizeNames.end()) {
      return tl::unexpected(
          Refusal{.field = "X-Hearth-Stabilize", .message = "X-Hearth-Stabilize must be off, ids, agents or all"});
    }
    conversation.stabilize = static_cast<chat::Stabilize>(name - chat::kStabilizeNames.begin());
  }
  conversation.caller = read_caller(request, Field(document));
  conversation.caller.person = person.id();
  conversation.person = person;
  conversation.client = read_client(request);
  conversation.model = reader.settings.model;
  // A key that the server knows stands for its holder, and changing it makes nobody a stranger.
  if (reader.has_keys) conversation.caller.api_key = {};
  return call;
}

}  // namespace hearth::api
