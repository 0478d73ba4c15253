#include "api/dialects/dialect.h"

#include <nlohmann/json.hpp>

#include "chat/exact_json.h"

namespace hearth::api {

HttpResponse json_response(int status, const Json& body) { return {status, kJson, dump(body)}; }

HttpResponse error_response(const Dialect& dialect, const HttpError& error) {
  HttpResponse response = json_response(error.status, dialect.error(error.status, {.message = error.message}));
  response.refused_field = "";
  if (error.retry_after > 0) response.headers.emplace_back("Retry-After", std::to_string(error.retry_after));
  if (error.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  return response;
}

HttpResponse error_response(const Dialect& dialect, const Refusal& refusal) {
  HttpResponse response = refusal.kind == Refusal::Kind::unavailable
                              ? error_response(dialect, HttpError{503, refusal.message, kRetrySeconds})
                              : json_response(400, dialect.error(400, refusal));
  response.refused_field = refusal.field;
  return response;
}

std::string error_message(const HttpResponse& response) {
  Json error = chat::parse_json(response.body)["error"];
  return error.is_object() ? error["message"] : error;
}

std::string dump(const Json& json) { return chat::compact_json(json); }

std::string sse(const Json& data, std::string_view event) {
  return (event.empty() ? "" : fmt::format("event: {}\n", event)) + "data: " + dump(data) + "\n\n";
}

}  // namespace hearth::api
