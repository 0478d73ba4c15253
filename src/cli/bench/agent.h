// `hearth bench agent`. For the main thread.
#pragma once

#include <cstdint>
#include <optional>

#include "cli/client/remote.h"

namespace hearth::cli {

inline constexpr size_t kAgentTurns = 12;
inline constexpr size_t kAgentTurnTokens = 500;

struct AgentBenchOptions {
  Remote remote;
  std::string model;  // empty: the first that the server lists
  size_t system_tokens = 2000;
  // At most two of these three. They give the third, or else the defaults above do.
  std::optional<size_t> turns;
  std::optional<size_t> turn_tokens;
  std::optional<size_t> target;  // tokens in the last prompt
  size_t reply_tokens = 32;
  std::optional<size_t> repeat;  // in place of the conversation, one prompt of this many tokens, twice
  std::optional<int64_t> seed;   // of the text; nothing: a new one, which no cache has met
  bool no_thinking = false;
  bool json = false;
};

// Plays an agent's conversation against any OpenAI-compatible server, and prints what each request cost.
Result<> bench_agent(const AgentBenchOptions& options);

}  // namespace hearth::cli
