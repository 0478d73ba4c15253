#include "api/caller.h"

#include <nlohmann/json.hpp>

#include "api/access.h"
#include "base/bytes.h"

namespace hearth::api {
namespace {

// Of the first that is not empty. The hash is stored, and a key must not be found from it.
Hash hash_of(std::initializer_list<std::string_view> values) {
  for (const std::string_view value : values) {
    if (value.empty()) continue;
    const auto digest = sha256(value);
    return ByteReader(std::as_bytes(std::span(digest))).get<Hash>();
  }
  return {};
}

std::string_view text_of(const Field& field) { return field.is_string() ? field.text() : ""; }

struct UserId {
  std::string user;
  std::string session;
};

// Claude Code puts its conversation's id inside the user's: as a member of a JSON object, or after "_session_".
UserId split_user_id(std::string_view text) {
  constexpr std::string_view kSession = "_session_";
  if (Json fields = chat::parse_json(text); fields.contains("session_id")) {
    std::string session = fields["session_id"].dump();
    fields.erase("session_id");
    return {fields.dump(), std::move(session)};
  }
  const size_t at = std::min(text.rfind(kSession), text.size());
  return {std::string(text.substr(0, at)), std::string(text.substr(at))};
}

}  // namespace

chat::Caller read_caller(const HttpRequest& request, const Field& body) {
  const UserId named = split_user_id(body["metadata"].is_object() ? text_of(body["metadata"]["user_id"]) : "");
  // Codex gives a subagent its parent's session, and a thread of its own.
  return {.user = hash_of({text_of(body["user"]), text_of(body["safety_identifier"]), named.user}),
          .api_key = hash_of({bearer_token(request), request.header("x-api-key")}),
          .conversation =
              hash_of({request.header("x-claude-code-session-id"), request.header("thread-id"),
                       request.header("session-id"), request.header("x-session-id"),
                       request.header("x-session-affinity"), named.session, text_of(body["prompt_cache_key"])})};
}

std::string read_client(const HttpRequest& request) {
  constexpr size_t kLongestClient = 32;
  const std::string_view agent = request.header("user-agent").substr(0, kLongestClient);
  const std::string_view product = agent.substr(0, agent.find_first_of("/ ("));
  return std::string(product == "Mozilla" ? "browser" : product);
}

}  // namespace hearth::api
