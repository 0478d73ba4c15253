#include "chat/conversation.h"

namespace hearth::chat {

void apply(const Delta& delta, Message& message) {
  switch (delta.kind) {
    case Delta::Kind::reasoning:
      if (!message.reasoning) message.reasoning.emplace();
      *message.reasoning += delta.text;
      break;
    case Delta::Kind::content:
      message.content += delta.text;
      break;
    case Delta::Kind::call:
      message.calls.push_back({delta.text, ""});
      break;
    case Delta::Kind::arguments:
      message.calls.back().arguments += delta.text;
      break;
  }
}

}  // namespace hearth::chat
