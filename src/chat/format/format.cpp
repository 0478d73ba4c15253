#include "chat/format/format.h"

namespace hearth::chat {

ReplyParts split_reply(const Message& message, std::string_view content) {
  constexpr std::string_view kOpen = "<think>";
  constexpr std::string_view kClose = "</think>";
  if (message.reasoning) return {*message.reasoning, content};
  if (content.find(kClose) == std::string_view::npos) return {"", content};
  std::string_view reasoning = content.substr(0, content.find(kClose));
  if (const size_t open = reasoning.rfind(kOpen); open != std::string_view::npos)
    reasoning.remove_prefix(open + kOpen.size());
  content.remove_prefix(content.rfind(kClose) + kClose.size());
  while (content.starts_with('\n')) content.remove_prefix(1);
  return {reasoning, content};
}

Rendering Format::render_after(Role last, Conversation rest) const {
  std::vector<Message> history = {{Role::user, "."}};
  if (last != Role::user) history.push_back({Role::assistant, "."});
  if (last == Role::tool) history.back() = {.role = Role::assistant, .calls = {{"tool", "{}"}}};
  if (last == Role::tool || last == Role::system) history.push_back({last, "."});
  rest.messages.insert(rest.messages.begin(), history.begin(), history.end());
  return render(rest, ReasoningHistory::keep);
}

}  // namespace hearth::chat
