// POST /v1/embeddings, in OpenAI's form. For the request's thread.
#pragma once

#include "api/dialects/openai_common.h"
#include "engine/embedder.h"

namespace hearth::api {

// It stops between two inputs once the client is no longer `connected`.
Result<Json, Refusal> embed(Document& document, engine::Embedder& embedder, const std::string& model,
                            const std::function<bool()>& connected);

}  // namespace hearth::api
