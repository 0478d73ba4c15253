// Embeddings, in OpenAI's form and in Ollama's. For the request's thread.
#pragma once

#include "api/dialects/openai_common.h"
#include "engine/retrieval/encoder.h"

namespace hearth::api {

// One request's use of an embedding or ranking model.
struct Encoding {
  engine::Encoder& encoder;
  const std::string& model;
  const std::function<bool()>& wanted;  // the work stops between two inputs once it is not
  size_t& tokens;                       // that have been computed, even then
};

// POST /v1/embeddings
Result<Json, Refusal> embed(Document& document, const Encoding& work);
// POST /api/embed, and the older /api/embeddings
Result<Json, Refusal> embed_for_ollama(Document& document, const Encoding& work);

}  // namespace hearth::api
