// What goes down to the scheduler, and what comes back up. Plain values, for any thread.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "chat/conversation.h"
#include "explain/reports.h"

namespace hearth::scheduler {

// What is left out takes the model's default.
struct SamplingChoices {
  std::optional<float> temperature;
  std::optional<float> top_p;
  std::optional<int> top_k;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<float> frequency_penalty;
  std::optional<float> presence_penalty;
  std::optional<uint64_t> seed;
  std::vector<std::pair<int64_t, float>> logit_bias;
};

// The server's choices, for what a request leaves out.
struct ReplyDefaults {
  std::optional<size_t> max_tokens;  // nothing: the room in the context
  bool no_thinking = false;          // even for a request that asks for it, as agents always do
  bool loop_guard = true;
  SamplingChoices sampling;
};

// Is given what the model read and wrote, with their markers, once a request has ended. Called on the model's thread.
using Witness = std::function<void(std::string prompt, std::string output, const explain::RequestReport& report)>;

struct Request {
  chat::Conversation conversation;
  // In place of the conversation: text, in which markers are control tokens, or token ids, to be continued.
  std::optional<std::variant<std::string, std::vector<int64_t>>> raw_prompt;
  // With it, the raw prompt is the text before an editor's cursor.
  std::optional<chat::Infill> infill;
  // Where the request asked for that. Empty if a model that cannot fill in may just continue the prompt.
  std::string infill_field;
  chat::Omissions omitted;
  chat::ReplyRules rules;
  std::string schema_field;  // where the request gave its JSON schema, for a refusal
  SamplingChoices sampling;
  std::optional<size_t> max_tokens;  // clamped to the room in the context
  std::vector<std::string> stop;
  std::optional<size_t> logprobs;  // how many alternatives to give with each token
  bool streamed = false;           // the client sees the reply as it grows, and so may keep a part of it
  bool prefill_only = false;       // the prompt is computed and kept, and there is no reply
  Witness witness;                 // may be empty
};

// Why a request was not taken.
struct Refusal {
  enum class Kind { invalid, too_long, unavailable };

  Kind kind = Kind::invalid;
  std::string field;
  std::string message;
  size_t prompt_tokens = 0;  // for too_long, unless it has a message
  size_t context_tokens = 0;
};

struct TokenChance {
  std::string bytes;  // may be a part of a character
  float logprob = 0;
};

struct Logprobs {
  TokenChance chosen;
  std::vector<TokenChance> top;
};

enum class Ending { complete, stop_string, length, cancelled, failed };

// The last event of every stream.
struct Finished {
  Ending ending = Ending::complete;
  explain::Usage usage;
  std::string detail;  // the stop string, or what failed
  explain::RequestReport report;

  bool broken() const { return ending == Ending::cancelled || ending == Ending::failed; }
};

using Event = std::variant<chat::Delta, Logprobs, Finished>;

}  // namespace hearth::scheduler
