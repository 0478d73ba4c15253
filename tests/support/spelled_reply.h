#pragma once

#include "chat/reply/reply.h"

namespace hearth::test {

// Has the model write `text` a byte at a time, which no tokeniser would. Needs the synthetic vocabulary.
// Returns the message that a client would get.
inline chat::Message spell(std::string_view text, bool complete, const engine::Vocabulary& vocabulary,
                           chat::Reply& reply) {
  chat::Message message{chat::Role::assistant};
  const auto deliver = [&](const std::vector<chat::Delta>& deltas) {
    for (const chat::Delta& delta : deltas) chat::apply(delta, message);
  };
  while (!text.empty()) {
    const size_t marker = vocabulary.marker_at(text);
    deliver(reply.add(marker > 0 ? *vocabulary.marker(text.substr(0, marker)) : static_cast<unsigned char>(text[0])));
    text.remove_prefix(std::max<size_t>(marker, 1));
  }
  deliver(reply.finish(complete));
  return message;
}

}  // namespace hearth::test
