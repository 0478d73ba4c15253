// A conversation's messages and tools, in the form that one template prints. Safe from any thread.
#pragma once

#include "chat/format/chat_template.h"
#include "chat/json_text.h"

namespace hearth::chat {

// Its strings are escaped as in client_text.h.
jinja::Value value_of(const Json& json, const engine::Vocabulary& vocabulary);

// The variable `tools`.
Result<jinja::Value> tools_for(const ChatTemplate& chat, std::span<const Tool> tools);

// The variable `messages`, twice.
struct TemplateMessages {
  std::vector<jinja::Value> exact;
  std::vector<jinja::Value> anchored;
  std::vector<Role> roles;  // under which each of the conversation's messages is given
};

// Of the messages from `first` on.
TemplateMessages messages_for(const ChatTemplate& chat, const Conversation& conversation, size_t first);

}  // namespace hearth::chat
