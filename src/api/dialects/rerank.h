// POST /v1/rerank and /v2/rerank, as Cohere's and Jina's clients send them. For the request's thread.
#pragma once

#include "api/dialects/embeddings.h"

namespace hearth::api {

Result<Json, Refusal> rerank(Document& document, const Encoding& work);

// Repeats an error's message where those clients look for it.
void add_rerank_detail(HttpResponse& error);

}  // namespace hearth::api
