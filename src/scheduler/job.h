#pragma once

#include <deque>

#include "cache/cache.h"
#include "chat/prompt/prompter.h"
#include "chat/reply/steering.h"
#include "engine/context.h"
#include "scheduler/drafts.h"
#include "scheduler/stream.h"

namespace hearth::scheduler {

// How a request got its first state.
struct Start {
  size_t cached = 0;
  cache::Tier tier = cache::Tier::resident;
  std::optional<cache::Reject> reject;  // of a longer prefix that should have served
  double seconds = 0;
};

// One request on its way through the model. Once submitted, it belongs to the scheduler's thread.
struct Job {
  Job(uint64_t uid, Request request, chat::Prompt prompt, chat::Steering steering, size_t max_tokens,
      const engine::Vocabulary& vocabulary, const chat::Format& format);

  size_t position() const { return slot->tokens().size(); }
  size_t pending() const { return tokens.size() - position(); }
  bool decoding() const { return pending() == 1 + undone && !reply.tokens().empty(); }

  // Draws the next token and sends what it means. Returns how the reply has ended, if it has.
  std::optional<Ending> advance(std::span<const float> logits);
  // Sends the text that was held back.
  void close_reply(bool complete);
  // As it stands, or as it has ended.
  Turn turn(std::optional<Ending> ending = std::nullopt) const;
  void log(const Turn& turn) const;

  const Request request;
  chat::Prompt prompt;
  const size_t max_tokens;
  const engine::Vocabulary& vocabulary;
  const std::shared_ptr<Stream> stream;
  chat::Steering steering;
  chat::Reply reply;
  Tokens tokens;  // the prompt, then the reply
  // Work that nobody waits for. It runs only while no request is here.
  bool background = false;
  // Makes the background job, if any, that follows a complete reply.
  std::function<std::unique_ptr<Job>(const Job&)> successor;

  engine::Slot* slot = nullptr;  // none while it waits
  std::optional<Start> start;
  std::optional<Explanation> miss;
  cache::Lease lease;
  std::deque<cache::Mark> plan;  // the snapshots that its prefill has yet to take
  size_t last_snapshot = 0;
  size_t first_call = 0;  // where its first tool call begins, if it has one
  size_t passed_over = 0;
  size_t undone = 0;     // tokens of the reply that its slot lost with a wrong draft
  bool suspect = false;  // it was in a batch that failed, and has not run alone since
  DraftBudget draft_budget;
  std::string failure;  // why advance() failed

  const UnixTime arrived = unix_now();
  Stopwatch age;
  double first_token_seconds = 0;
  double prefill_seconds = 0;
  double decode_seconds = 0;
  size_t prefilled = 0;
  size_t drafted = 0;
  size_t accepted = 0;
  size_t sampled = 0;
  size_t reasoning_tokens = 0;

 private:
  std::optional<Ending> add(Token token, std::span<const float> logits);
};

}  // namespace hearth::scheduler
