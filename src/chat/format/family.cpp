#include "chat/format/family.h"

#include <utility>

namespace hearth::chat {

TemplateText::TemplateText(std::string_view source) {
  for (size_t at = 0; at < source.size(); ++at) {
    const std::string_view pair = source.substr(at, 2);
    const bool escaped = pair == "\\n" || pair == "\\\"" || pair == "\\'";
    text_ += pair == "\\n" ? '\n' : pair[escaped ? 1 : 0];
    at += escaped ? 1 : 0;
  }
}

std::string_view InHistory::tool_name() const {
  size_t earlier = 0;
  for (size_t at = index; at-- > 0;) {
    const Message& message = messages[at];
    if (message.role == Role::assistant)
      return earlier < message.calls.size() ? std::string_view(message.calls[earlier].name) : "unknown";
    earlier += message.role == Role::tool ? 1 : 0;
  }
  return "unknown";
}

const Message* leading_system(const Conversation& conversation) {
  const std::vector<Message>& messages = conversation.messages;
  return !messages.empty() && messages[0].role == Role::system ? messages.data() : nullptr;
}

size_t FamilyFormat::first_current(std::span<const Message> messages) const {
  for (size_t index = messages.size(); index-- > 0;) {
    if (messages[index].role == Role::user) return index;
  }
  return 0;
}

Rendering FamilyFormat::write_turns(const Conversation& conversation, ReasoningHistory history,
                                    bool replayable_too) const {
  const std::span<const Message> messages = conversation.messages;
  Rendering rendering{.thinking = thinks(conversation)};
  Turn preamble{Role::system};
  InHistory at{messages, write_preamble(conversation, rendering.thinking, preamble)};
  if (!preamble.markup.text().empty()) rendering.turns.push_back(std::move(preamble));
  const size_t current = first_current(messages);
  // The last reply is the one that the journal may not have, so even an outline holds it.
  size_t replied = messages.size();
  while (replied > 0 && messages[replied - 1].role != Role::assistant) --replied;
  for (size_t count = 1; at.index < messages.size(); at.index += std::exchange(count, 1)) {
    Turn& turn = rendering.turns.emplace_back(Turn{at.message().role, at.index});
    if (turn.role == Role::assistant) {
      at.current = at.index >= current;
      at.replayable = turn.replayable = at.current || history == ReasoningHistory::keep;
      if (replayable_too || !turn.replayable || at.index + 1 == replied) write_reply(at, turn.markup);
    } else if (turn.role == Role::tool) {
      while (at.index + count < messages.size() && messages[at.index + count].role == Role::tool) ++count;
      write_results(at, count, turn.markup);
    } else {
      write_text(at, turn.markup);
    }
  }
  write_generation_prompt(conversation, at, rendering);
  return rendering;
}

}  // namespace hearth::chat
