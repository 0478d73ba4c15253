// Tells an agent's rewrite of earlier messages from a person's edit. An input is the messages between two replies that
// the model wrote. Safe from any thread.
#pragma once

#include <span>

#include "chat/conversation.h"
#include "chat/diff/stabilization.h"

namespace hearth::chat {

// A message of an input, as the model saw it.
struct SeenMessage {
  // Without its text.
  static SeenMessage of(const Message& message);
  bool is(const Message& message) const;

  Role role = Role::user;
  Hash hash;                        // of its text, or of a reply's meaning
  std::optional<std::string> text;  // only where a later request may need it
};

// An input that the model can be shown as it saw it, although the client has changed it.
struct Rewrite {
  std::vector<Message> messages;
  std::vector<size_t> sources;  // for each, the index of the client's message that it stands for, or the one before
  std::string news;             // the lines that the client has added to it, for a note
  Stabilization done;           // optional unless the same rewrite will come again
  bool ends_with_moved_message = false;
};

// Whether a text has a block in tags such as <system-reminder>, which agents add and remove.
bool has_agent_block(std::string_view text);

// Nothing if the change may be a person's, or if the mode does not cover it. `newest` is the request's last input. With
// `settled`, an earlier request has shown that this very change is an agent's.
std::optional<Rewrite> recognise_rewrite(std::span<const SeenMessage> seen, std::span<const Message> sent,
                                         std::span<const Message> newest, Stabilize mode, bool settled);

}  // namespace hearth::chat
