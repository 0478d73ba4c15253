// What a list of conversations says of one. Plain values, for any thread.
#pragma once

#include "chat/prompt/journal.h"

namespace hearth::chat {

struct About {
  static About of(const Conversation& conversation);
  static About decode(const Record& record);
  Record encode(const Hash& conversation) const;

  std::string title;  // what the person first asked, on one line
  std::string client;
  std::string model;
  uint64_t tokens = 0;
  bool has_tools = false;
};

}  // namespace hearth::chat
