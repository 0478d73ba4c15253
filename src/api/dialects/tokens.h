// llama-server's POST /tokenize and /detokenize. For the request's thread.
#pragma once

#include "api/json/field.h"
#include "engine/vocabulary.h"

namespace hearth::api {

Result<Json, Refusal> tokenize(Document& document, const engine::Vocabulary& vocabulary);
Result<Json, Refusal> detokenize(Document& document, const engine::Vocabulary& vocabulary);

}  // namespace hearth::api
