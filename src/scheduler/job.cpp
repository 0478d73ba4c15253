#include "scheduler/job.h"

#include "base/log.h"
#include "engine/logprobs.h"

namespace hearth::scheduler {
namespace {

constexpr std::string_view kTierNames[] = {"resident", "ram", "disk"};
constexpr std::string_view kEndingNames[] = {"complete", "stop", "length", "cancelled", "failed"};

// One line, whatever the text holds.
std::string describe(const Explanation& miss) {
  std::string text(miss.cause_name());
  if (!miss.place.empty()) text += " at " + miss.place;
  if (!miss.before.empty() || !miss.after.empty()) text += fmt::format(", {:?} -> {:?}", miss.before, miss.after);
  return text + fmt::format(", cost {} tokens and {:.2f}s. {}", miss.tokens, miss.seconds, miss.advice);
}

}  // namespace

Job::Job(uint64_t uid, Request request_in, chat::Prompt prompt_in, chat::Steering steering_in, size_t max_tokens_in,
         const engine::Vocabulary& vocabulary_in, const chat::Format& format)
    : request(std::move(request_in)),
      prompt(std::move(prompt_in)),
      max_tokens(max_tokens_in),
      vocabulary(vocabulary_in),
      stream(std::make_shared<Stream>(uid, prompt.tokens.size(), prompt.stabilized_lines)),
      steering(std::move(steering_in)),
      reply(vocabulary, format, prompt.opening, request.conversation.tools, request.stop),
      tokens(prompt.tokens) {}

std::optional<Ending> Job::advance(std::span<const float> logits) {
  // All of this is the job's own, so nothing that throws can have harmed another.
  try {
    if (const auto token = steering.next(logits, reply)) return add(*token, logits);
    failure = "no token can continue the reply within its schema";
  } catch (const std::exception& error) {
    failure = fmt::format("the next token could not be drawn: {}", error.what());
  }
  return Ending::failed;
}

std::optional<Ending> Job::add(Token token, std::span<const float> logits) {
  if (sampled++ == 0) first_token_seconds = age.seconds();
  if (vocabulary.ends_reply(token)) return Ending::complete;

  if (request.logprobs) {
    std::vector<TokenChance> chances;
    for (const auto& [candidate, logprob] : engine::logprobs(logits, token, *request.logprobs)) {
      chances.push_back({std::string(vocabulary.piece(candidate)), logprob});
    }
    stream->push(Logprobs{chances[0], {chances.begin() + 1, chances.end()}});
  }
  reasoning_tokens += reply.parser().reasoning() ? 1 : 0;
  for (chat::Delta& delta : reply.add(token)) stream->push(std::move(delta));
  if (first_call == 0 && reply.parser().in_call()) first_call = tokens.size();
  tokens.push_back(token);
  if (reply.parser().stopped_by()) return Ending::stop_string;
  return sampled == max_tokens ? std::optional(Ending::length) : std::nullopt;
}

void Job::close_reply(bool complete) {
  for (chat::Delta& delta : reply.finish(complete)) stream->push(std::move(delta));
}

Turn Job::turn(std::optional<Ending> ending) const {
  const Start began = start.value_or(Start{});
  const std::string_view phase = slot == nullptr ? "waiting" : sampled == 0 ? "prefill" : "decode";
  Turn turn{.uid = stream->uid(),
            .arrived = arrived,
            .phase = ending ? kEndingNames[static_cast<int>(*ending)] : phase,
            .usage = {prompt.tokens.size(), began.cached, sampled, reasoning_tokens},
            .tier = began.cached > 0 ? kTierNames[static_cast<int>(began.tier)] : "none",
            .prefilled = prefilled,
            .decoded = sampled > 0 ? sampled - 1 : 0,
            .drafted = drafted,
            .accepted = accepted,
            .stabilized_lines = prompt.stabilized_lines,
            .restore_seconds = began.seconds,
            .prefill_seconds = prefill_seconds,
            .decode_seconds = decode_seconds,
            .first_token_seconds = first_token_seconds,
            .miss = miss};
  if (miss && prefilled > 0) turn.miss->seconds = prefill_seconds * miss->tokens / prefilled;
  return turn;
}

void Job::log(const Turn& turn) const {
  const size_t cached = turn.usage.cached_tokens;
  if (background) return log::info("uid={} prepared the next turn: cached={} prefill={}", turn.uid, cached, prefilled);
  std::string line = fmt::format("uid={} {} cached={} prefill={} tier={}", turn.uid, cached > 0 ? "HIT" : "MISS",
                                 cached, prefilled, turn.tier);
  if (start && start->reject)
    line += fmt::format(" rejected={}", cache::kRejectNames[static_cast<int>(*start->reject)]);
  if (prompt.stabilized_lines > 0) line += fmt::format(" stabilized={}", prompt.stabilized_lines);
  line += fmt::format(" restore={:.2f}s ttft={:.2f}s prefill_rate={:.1f}/s reply={} decode_rate={:.1f}/s",
                      turn.restore_seconds, first_token_seconds, turn.prefill_rate(), sampled, turn.decode_rate());
  if (drafted > 0) line += fmt::format(" accepted={}/{}", accepted, drafted);
  log::info("{} end={}", line, turn.phase);
  if (turn.miss) log::info("uid={} why: {}", turn.uid, describe(*turn.miss));
}

}  // namespace hearth::scheduler
