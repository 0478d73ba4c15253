#include "chat/prompt/landmarks.h"

#include <algorithm>

namespace hearth::chat {

Landmarks Landmarks::of(const std::vector<Message>& messages, const History& history) {
  // Each name costs a round trip to look up. A replica that was killed has published all but its last turn or two.
  constexpr size_t kTurns = 3;
  Landmarks landmarks{.asked = history.keys.back()};
  for (size_t i = history.first; i < messages.size(); ++i) {
    if (messages[i].role != Role::assistant) continue;
    landmarks.replies = landmarks.with_reply(history.replies[i].meaning);
    landmarks.past.push_back({history.keys[i], i});
    landmarks.past.push_back({landmarks.replies, i});
  }
  std::ranges::reverse(landmarks.past);
  landmarks.past.resize(std::min(landmarks.past.size(), 2 * kTurns));
  return landmarks;
}

}  // namespace hearth::chat
