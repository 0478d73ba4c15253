#include "scheduler/model_runner.h"

#include "scheduler/guard.h"

namespace hearth::scheduler {
namespace {

// A chunk bounds the wait of a disconnect, a short request and a checkpoint, so a slow machine gets smaller ones.
constexpr double kLongestChunkSeconds = 4;
constexpr size_t kSmallestChunk = 32;
// The longest pause that a prefill puts into a reply, or background work before a request.
constexpr double kBriefChunkSeconds = 0.25;
constexpr size_t kSmallestBriefChunk = 8;
// For this long after an infill, another keystroke is expected.
constexpr double kTypingSeconds = 120;

Outcome failure_of(Job& job, const Error& error) { return {&job, Ending::failed, error.message}; }

}  // namespace

ModelRunner::ModelRunner(engine::Context& context, engine::Projector* projector, SlotPool& slots,
                         const chat::Journal& journal, const Policy& policy)
    : context_(context),
      projector_(projector),
      slots_(slots),
      drafter_(context, slots, journal, policy),
      longest_chunk_(std::min(policy.chunk_tokens.value_or(SIZE_MAX), context.batch_tokens())),
      chunks_{{kLongestChunkSeconds, kSmallestChunk, longest_chunk_, longest_chunk_},
              {kBriefChunkSeconds, kSmallestBriefChunk, longest_chunk_, kSmallestChunk},
              {kBriefChunkSeconds, kSmallestBriefChunk, longest_chunk_, kSmallestBriefChunk}} {}

Pacing ModelRunner::pacing() const {
  return {{chunks_[0].tokens(), chunks_[1].tokens(), chunks_[2].tokens()},
          chunks_run_,
          decode_credit_,
          hurried_seconds_,
          since_infill_ && since_infill_->seconds() < kTypingSeconds};
}

void ModelRunner::ran_infill(double seconds) {
  hurried_seconds_ += seconds;
  since_infill_.emplace();
}

Outcome ModelRunner::prefill(Job& job, size_t tokens, ChunkUse use) {
  const size_t position = job.position();
  const bool last = tokens == job.pending();
  slots_.make_room(tokens);
  const engine::Append batch{*job.slot, TokenSpan(job.tokens()).subspan(position, tokens), last};
  const Stopwatch watch;
  const bool is_image = is_cell(batch.tokens[0]);
  const Result<> ran = is_image ? prefill_image(job, batch.tokens) : context_.decode({&batch, 1});
  if (!ran) return failure_of(job, ran.error());
  const double seconds = watch.seconds();
  job.work.edit().prefill_seconds += seconds;
  job.work.edit().prefilled += tokens;
  decode_credit_ = seconds;
  ++chunks_run_;
  if (job.prompt.infill) {
    ran_infill(seconds);
  } else {
    hurried_seconds_ = 0;
  }
  // Its time tells nothing of that of text.
  if (is_image) return {&job};
  chunks_[static_cast<size_t>(use)].ran(tokens, seconds);
  // In a batch this small, most of the time goes on reading the weights.
  if (tokens >= std::min(kSmallestChunk, longest_chunk_)) cost_.ran(position, tokens, seconds);
  return last ? sample(job, 0) : Outcome{&job};
}

Result<> ModelRunner::prefill_image(Job& job, TokenSpan cells) {
  Result<engine::EncodedImage> image;
  HEARTH_TRY(guard([&] { image = projector_->encode(cells, job.request.conversation.images); }));
  if (!image) return fail("an image could not be encoded: {}", image.error().message);
  return context_.decode_image(**job.slot, cells, *image);
}

std::vector<Outcome> ModelRunner::decode(std::vector<Job*> jobs, std::span<const size_t> most_drafted) {
  const Stopwatch watch;
  std::vector<Outcome> outcomes;
  if (auto alone = decode_one(jobs, most_drafted)) {
    outcomes.push_back(std::move(*alone));
    owed_to_batch_ = jobs.size() > 1 ? watch.seconds() : 0;
  } else {
    std::ranges::sort(jobs, {}, [](const Job* job) { return *job->slot; });
    outcomes = decode_together(jobs);
    for (Job* job : jobs) drafter_.stepped_with_others(job->work.edit(), jobs.size(), watch.seconds());
    owed_to_batch_ -= watch.seconds();
  }
  const double seconds = watch.seconds();
  decode_credit_ -= seconds;
  for (Job* job : jobs) job->work.edit().decode_seconds += seconds;
  if (std::ranges::any_of(jobs, [](const Job* job) { return job->prompt.infill; })) ran_infill(seconds);
  return outcomes;
}

// Runs the only job, or one that has a draft worth leaving the batch for. libllama would run it apart anyway, since it
// splits a batch by the lengths of its sequences. Drafts and shared batches then get equal time.
std::optional<Outcome> ModelRunner::decode_one(std::span<Job* const> jobs, std::span<const size_t> most_drafted) {
  if (jobs.size() > 1 && owed_to_batch_ > 0) return std::nullopt;
  for (size_t asked = 0; asked < jobs.size(); ++asked) {
    const size_t index = draft_turn_++ % jobs.size();
    Job& job = *jobs[index];
    const Result<Proposal> proposal = drafter_.propose(job, most_drafted[index], jobs.size());
    if (!proposal) return failure_of(job, proposal.error());
    if (proposal->tokens.empty() && jobs.size() > 1) continue;
    const Stopwatch watch;
    const size_t repaired = job.pending() - 1;
    size_t accepted = 0;
    Outcome outcome = proposal->tokens.empty() ? decode_together(std::array{&job})[0]
                                               : decode_with_draft(job, proposal->tokens, accepted);
    drafter_.stepped(job, job.work.edit(), *proposal, accepted, repaired, watch.seconds());
    return outcome;
  }
  return std::nullopt;
}

void ModelRunner::share_time(std::span<Job* const> replies, double seconds) {
  std::vector<double> spent;
  size_t users = 0;
  for (Job* job : replies) {
    ConstraintShare& share = job->work.edit().constraint_share;
    seconds -= spent.emplace_back(share.take_new(job->generation->constraint_seconds()));
    users += spent.back() > 0 || share.overdrawn() ? 1 : 0;
  }
  for (size_t i = 0; i < replies.size(); ++i) {
    ConstraintShare& share = replies[i]->work.edit().constraint_share;
    share.settle(spent[i], kConstraintShare * std::max(seconds, 0.0) / std::max<size_t>(users, 1));
    if (replies.size() == 1) share.forgive();
  }
}

std::vector<Outcome> ModelRunner::decode_together(std::span<Job* const> jobs) {
  std::vector<engine::Append> batch;
  size_t count = 0;
  for (const Job* job : jobs) {
    batch.push_back({*job->slot, TokenSpan(job->tokens()).last(job->pending()), true});
    count += job->pending();
  }
  slots_.make_room(count);
  const auto ran = context_.decode(batch);
  std::vector<Outcome> outcomes;
  for (size_t row = 0; row < jobs.size(); ++row) {
    Job& job = *jobs[row];
    job.work.edit().suspect = !ran;
    if (ran) {
      outcomes.push_back(sample(job, row));
    } else if (jobs.size() == 1) {
      outcomes.push_back(failure_of(job, ran.error()));
    }
  }
  return outcomes;
}

// Every token is drawn from the model's own logits, as without a draft. The draft only decides which are at hand.
Outcome ModelRunner::decode_with_draft(Job& job, TokenSpan draft, size_t& accepted) {
  engine::Slot& slot = **job.slot;
  Tokens tokens = {job.tokens().back()};
  append(tokens, draft);
  slots_.make_room(tokens.size());
  const size_t length = job.tokens().size();
  const size_t first_call = job.generation->first_call();
  if (const auto ran = context_.verify_draft(slot, tokens, draft.size()); !ran) return failure_of(job, ran.error());

  Outcome outcome = sample(job, 0);
  const auto wants_snapshot = [&] { return outcome.ending || job.generation->first_call() != first_call; };
  while (!wants_snapshot() && accepted < draft.size() && job.tokens().back() == draft[accepted]) {
    outcome = sample(job, ++accepted);
  }

  Result<> settled = context_.settle_draft(slot, draft.size() - accepted);
  job.work.edit().taken_back += length + draft.size() - job.position();
  // The good tokens that were taken back join the next step's batch, unless there must be a snapshot after them now.
  const size_t good = length + accepted - job.position();
  if (settled && good > 0 && wants_snapshot()) {
    const engine::Append again{&slot, TokenSpan(job.tokens()).subspan(job.position(), good)};
    settled = context_.decode({&again, 1});
  }
  return settled ? outcome : failure_of(job, settled.error());
}

Outcome ModelRunner::sample(Job& job, size_t row) {
  const bool first = job.generation->sampled() == 0;
  const std::optional<Ending> ending = job.generation.edit().advance(context_.logits(row));
  if (first && job.generation->sampled() > 0) job.work.edit().first_token_seconds = job.age.seconds();
  return {&job, ending, ending ? job.generation->detail() : ""};
}

}  // namespace hearth::scheduler
