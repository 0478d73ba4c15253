// The `context` of /api/generate: a list of integers, which a client sends back to go on. Ollama puts its tokens there.
// Hearth packs the messages into it, so that the next prompt is rendered, and warm, as any conversation's is. Safe from
// any thread.
#pragma once

#include "api/json/field.h"

namespace hearth::api {

// Only each message's role and text are kept.
Json pack_context(std::span<const chat::Message> messages);
// It is rejected unless pack_context() made it.
std::vector<chat::Message> unpack_context(const Field& context);

}  // namespace hearth::api
