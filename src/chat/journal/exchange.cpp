#include "chat/journal/exchange.h"

#include "base/text.h"
#include "chat/diff/replies.h"

namespace hearth::chat {

ReplyText ReplyText::of(const Message& reply) {
  ReplyText text{std::string(trim(reply.reasoning.value_or(""))), std::string(trim(reply.content))};
  for (const ToolCall& call : reply.calls) text.answer += '\0' + meaning_of(call).hex();
  return text;
}

Hash extend_chain(Hash chain, std::span<const SeenMessage> messages) {
  for (const SeenMessage& message : messages) {
    const Hash parts[] = {chain, {0, static_cast<uint64_t>(message.role)}, message.hash};
    chain = hash_bytes(std::as_bytes(std::span(parts)));
  }
  return chain;
}

size_t replies_before_input(const Exchange& exchange) {
  const size_t within = std::ranges::count(exchange.input.messages, Role::assistant, &SeenMessage::role);
  return exchange.replies_before - std::min<size_t>(exchange.replies_before, within);
}

}  // namespace hearth::chat
