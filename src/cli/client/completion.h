// One streamed chat completion. For one thread at a time.
#pragma once

#include <optional>

#include "chat/conversation.h"
#include "cli/client/remote.h"

namespace hearth::cli {

struct Question {
  std::string model;
  std::vector<chat::Message> messages;  // without tool calls
  std::optional<size_t> max_tokens;
  std::optional<double> temperature;
  std::optional<int64_t> seed;
  std::optional<bool> thinking;
};

// Why Hearth computed tokens that it had seen before. The server's own words, which may hold anything.
struct Miss {
  std::string cause;
  std::string place;
  std::string before;
  std::string after;
  std::string advice;
  int64_t tokens = 0;
  double seconds = 0;
};

// A count is absent where the server gave none, as for a reply that was cut off.
struct Answer {
  chat::Message message{.role = chat::Role::assistant};
  size_t pieces = 0;          // events that brought text
  std::string finish_reason;  // empty unless the server ended the reply
  std::optional<int64_t> prompt_tokens;
  std::optional<int64_t> cached_tokens;
  std::optional<int64_t> computed_tokens;  // of the prompt
  std::optional<int64_t> reply_tokens;
  std::optional<double> first_token_seconds;  // by this side's clock
  double seconds = 0;
  int64_t images_omitted = 0;
  std::string conversation;  // Hearth's id for it
  std::optional<Miss> miss;
  std::optional<Failure> failure;  // what came before it is kept above
};

// Sees the answer after each event, and every few milliseconds between them. False cuts the reply off.
using Watcher = std::function<bool(const Answer&)>;

Answer complete(const Remote& remote, const Question& question, const Watcher& watcher = {});

}  // namespace hearth::cli
