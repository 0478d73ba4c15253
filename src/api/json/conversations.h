// A list of conversations as JSON, for the API and for `hearth cache ls`. Safe from any thread.
#pragma once

#include "api/json/body.h"
#include "service/conversations.h"

namespace hearth::api {

Json conversations_json(std::span<const service::ConversationRow> rows, bool titles);

}  // namespace hearth::api
