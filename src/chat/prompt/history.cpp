#include "chat/prompt/history.h"

#include <algorithm>

#include "chat/prompt/replay.h"

namespace hearth::chat {

History History::of(const std::vector<Message>& messages) {
  History history{.keys = std::vector<Hash>(messages.size() + 1),
                  .reasoning = std::vector<Hash>(messages.size() + 1),
                  .replies = std::vector<ReplyHashes>(messages.size())};
  while (history.first < messages.size() && messages[history.first].role == Role::system) ++history.first;
  Hasher meanings;
  Hasher reasoning;
  history.keys[history.first] = meanings.digest();
  for (size_t i = history.first; i < messages.size(); ++i) {
    meanings.add(static_cast<uint64_t>(messages[i].role));
    if (messages[i].role == Role::assistant) {
      history.replies[i] = {meaning_of(messages[i]), reasoning_of(messages[i])};
      meanings.add(history.replies[i].meaning);
      reasoning.add(history.replies[i].reasoning);
    } else {
      meanings.add(messages[i].content);
    }
    history.keys[i + 1] = meanings.digest();
    history.reasoning[i + 1] = reasoning.digest();
  }
  history.thread_keys = history.keys;
  Hasher replies;
  for (size_t i = std::ranges::find(messages, Role::assistant, &Message::role) - messages.begin(); i < messages.size();
       ++i) {
    if (messages[i].role == Role::assistant) replies.add(history.replies[i].meaning);
    history.thread_keys[i + 1] = replies.digest();
  }
  return history;
}

}  // namespace hearth::chat
