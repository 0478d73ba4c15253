// Messages without tool calls, in the form of OpenAI's chat API. Saved chats hold the same. Safe from any thread.
#pragma once

#include <span>

#include "chat/conversation.h"
#include "models/io/json.h"

namespace hearth::cli {

models::Json messages_json(std::span<const chat::Message> messages);

Result<std::vector<chat::Message>> read_messages(const models::Json& list);

}  // namespace hearth::cli
