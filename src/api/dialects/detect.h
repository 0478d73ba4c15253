// Tells the APIs apart, for the routes that take any of them. Safe from any thread.
#pragma once

#include <array>
#include <string_view>

#include "chat/json_text.h"

namespace hearth::api {

enum class Api { chat, completions, responses, messages, ollama_chat, ollama_generate, infill };
inline constexpr std::array<std::string_view, 7> kApiNames = {"chat",        "completions",     "responses", "messages",
                                                              "ollama-chat", "ollama-generate", "infill"};

// Which API a body was written for, by the fields that only one of them has. Plain messages fit two: they are taken
// for Anthropic's if its client sent them, and otherwise for a chat completion.
Api detect_api(const chat::Json& body, bool anthropic_client);

}  // namespace hearth::api
