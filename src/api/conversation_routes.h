// The routes under /v1/cache/conversations. A named person has only their own. Safe from any thread.
#pragma once

#include "api/http/listener.h"
#include "api/json/body.h"
#include "service/fleet.h"

namespace hearth::api {

Result<Json, HttpError> list_conversations(service::Fleet& fleet, const Person& person, const HttpRequest& request);

enum class ConversationChange { pin, unpin, remove };

Result<Json, HttpError> change_conversation(service::Fleet& fleet, const Person& person, const HttpRequest& request,
                                            std::string_view id, ConversationChange change);

}  // namespace hearth::api
