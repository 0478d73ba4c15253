// Whom a request is from. Safe from any thread.
#pragma once

#include "api/http/listener.h"
#include "api/json/field.h"
#include "chat/conversation.h"

namespace hearth::api {

// The user, the API key and the conversation id that a request names, in any of the places where clients put them.
// A value of the wrong type counts as absent, and is no fault.
chat::Caller read_caller(const HttpRequest& request, const Field& body);

// The program that sent it, such as "claude-cli".
std::string read_client(const HttpRequest& request);

}  // namespace hearth::api
