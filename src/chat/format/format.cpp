#include "chat/format/format.h"

namespace hearth::chat {

Rendering Format::render_after(Role last, Conversation rest) const {
  std::vector<Message> history = {{Role::user, "."}};
  if (last != Role::user) history.push_back({Role::assistant, "."});
  if (last == Role::tool) history.back() = {.role = Role::assistant, .calls = {{"tool", "{}"}}};
  if (last == Role::tool || last == Role::system) history.push_back({last, "."});
  rest.messages.insert(rest.messages.begin(), history.begin(), history.end());
  return render(rest, ReasoningHistory::keep);
}

}  // namespace hearth::chat
