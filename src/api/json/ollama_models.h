// The served models, as Ollama's /api/tags, /api/ps and /api/show describe its own. Safe from any thread.
#pragma once

#include "api/json/body.h"
#include "service/fleet.h"

namespace hearth::api {

Json ollama_version();
// A model whose file cannot be read is listed without its details.
Json ollama_models(service::Fleet& fleet, bool only_loaded);
Result<Json> ollama_show(service::Fleet& fleet, std::string_view name);

}  // namespace hearth::api
