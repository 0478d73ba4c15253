// Reads a request in its API's dialect, and adds what its headers say. Safe from any thread.
#pragma once

#include "api/dialects/detect.h"
#include "api/dialects/responses.h"
#include "base/people.h"

namespace hearth::api {

// For its errors and the type of its streams.
const Dialect& dialect_of(Api api);

// Settles `api` as soon as it can, for the sake of a refusal. Without one, the query or the body tells which.
Result<Json, Refusal> read_json(const HttpRequest& request, std::string body, std::optional<Api>& api);

// What a request is read for.
struct Reader {
  Person person;
  Settings settings;
  Transcripts transcripts;  // the person's
  bool sees_images = false;
  bool has_keys = false;  // the server checks them
};

Result<Call, Refusal> read_call(const HttpRequest& request, Document document, Api api, const Reader& reader);

}  // namespace hearth::api
