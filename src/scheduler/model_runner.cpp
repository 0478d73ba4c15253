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
// Under 32 tokens Metal leaves its matrix kernel, and 32 already read two thirds of the 122B's experts. So on a GPU a
// chunk smaller than this would take nearly as long, and do a fraction of the work.
constexpr size_t kSmallestGpuChunk = 128;

// Beyond these, a longer draft adds little speed and makes a wrong one dearer.
constexpr size_t kLookupTokens = 15;
constexpr size_t kMtpTokens = 1;
// A head is right most of the time, so it may lose this many steps before it is doubted.
constexpr double kMtpRisk = 8;

size_t smallest_chunk(const engine::Context& context, size_t on_cpu) {
  return context.all_on_gpu() ? kSmallestGpuChunk : on_cpu;
}

Outcome failure_of(Job& job, const Error& error) { return {&job, Ending::failed, error.message}; }

}  // namespace

ModelRunner::ModelRunner(engine::Context& context, engine::Projector* projector, SlotPool& slots, const Policy& policy)
    : context_(context),
      projector_(projector),
      slots_(slots),
      policy_(policy),
      longest_chunk_(std::min(policy.chunk_tokens.value_or(SIZE_MAX), context.batch_tokens())),
      chunks_{{kLongestChunkSeconds, smallest_chunk(context, kSmallestChunk), longest_chunk_, longest_chunk_},
              {kBriefChunkSeconds, smallest_chunk(context, kSmallestBriefChunk), longest_chunk_, kSmallestChunk},
              {kBriefChunkSeconds, smallest_chunk(context, kSmallestBriefChunk), longest_chunk_, kSmallestBriefChunk}} {
}

Pacing ModelRunner::pacing() const {
  return {{chunks_[0].tokens(), chunks_[1].tokens(), chunks_[2].tokens()}, chunks_run_, decode_credit_};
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

std::vector<Outcome> ModelRunner::decode(std::vector<Job*> jobs, size_t most_drafted) {
  const Stopwatch watch;
  std::ranges::sort(jobs, {}, [](const Job* job) { return *job->slot; });
  std::vector<Outcome> outcomes = jobs.size() == 1 ? decode_alone(*jobs[0], most_drafted) : decode_together(jobs);
  const double seconds = watch.seconds();
  decode_credit_ -= seconds;
  for (Job* job : jobs) job->work.edit().decode_seconds += seconds;
  return outcomes;
}

std::vector<Outcome> ModelRunner::decode_alone(Job& job, size_t most_drafted) {
  const Stopwatch watch;
  const bool tuned = policy_.draft == Draft::automatic;
  const Repeat repeat = tuned && most_drafted > 0 ? find_repeat(job.tokens()) : Repeat();
  const Token foretold = repeat.sequel.empty() ? 0 : repeat.sequel[0];
  const Result<Tokens> draft = draft_for(job, repeat, most_drafted);
  if (!draft) return {failure_of(job, draft.error())};
  const size_t extra = draft->size() + job.pending() - 1;
  const size_t accepted_before = job.work->accepted;
  std::vector<Outcome> outcomes =
      draft->empty() ? decode_together(std::array{&job}) : std::vector{decode_with_draft(job, *draft)};
  if (!tuned) return outcomes;

  DraftTuner& tuner = job.work.edit().draft_tuner;
  const size_t accepted = job.work->accepted - accepted_before;
  if (repeat.length > 0) {
    const size_t right = draft->empty() ? size_t{job.tokens().back() == foretold} : accepted;
    tuner.foretold(repeat.length, right, right < std::max<size_t>(draft->size(), 1));
  }
  tuner.stepped(draft_costs_, extra, accepted, watch.seconds());
  return outcomes;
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
    job.work.edit().draft_budget.stepped(0, 0);
    if (ran) {
      outcomes.push_back(sample(job, row));
    } else if (jobs.size() == 1) {
      outcomes.push_back(failure_of(job, ran.error()));
    }
  }
  return outcomes;
}

Result<Tokens> ModelRunner::draft_for(const Job& job, const Repeat& repeat, size_t most) {
  const bool lookup = policy_.draft == Draft::lookup;
  const size_t usual = lookup ? kLookupTokens : policy_.draft == Draft::mtp ? kMtpTokens : kLongestDraft;
  most = std::min({most, policy_.draft_tokens > 0 ? policy_.draft_tokens : usual, kLongestDraft,
                   job.generation->left_to_sample() - 1});
  Tokens draft;
  if (policy_.draft == Draft::none || most == 0) return draft;
  if (policy_.draft == Draft::automatic) {
    most = std::min(most, repeat.sequel.size());
    append(draft, repeat.sequel.first(job.work->draft_tuner.choose(draft_costs_, repeat.length, most)));
  } else if (lookup) {
    append(draft, look_up(job.tokens(), most, !job.work->draft_budget.allows(0)));
  } else if (job.work->draft_budget.allows(kMtpRisk)) {
    slots_.make_room(most);
    auto from_head = context_.draft(**job.slot, job.tokens().back(), most);
    HEARTH_TRY(from_head);
    draft = std::move(*from_head);
  }
  // A reply that ends, or begins a call, in the middle of a draft would have to go back for its snapshot.
  draft.erase(
      std::ranges::find_if(draft, [&](Token token) { return is_cell(token) || job.generation->is_marker(token); }),
      draft.end());
  return draft;
}

// Every token is drawn from the model's own logits, as without a draft. The draft only decides which are at hand.
Outcome ModelRunner::decode_with_draft(Job& job, TokenSpan draft) {
  engine::Slot& slot = **job.slot;
  Tokens tokens = {job.tokens().back()};
  append(tokens, draft);
  slots_.make_room(tokens.size());
  const size_t length = job.tokens().size();
  const size_t first_call = job.generation->first_call();
  if (const auto ran = context_.verify_draft(slot, tokens, draft.size()); !ran) return failure_of(job, ran.error());

  size_t accepted = 0;
  Outcome outcome = sample(job, 0);
  const auto wants_snapshot = [&] { return outcome.ending || job.generation->first_call() != first_call; };
  while (!wants_snapshot() && accepted < draft.size() && job.tokens().back() == draft[accepted]) {
    outcome = sample(job, ++accepted);
  }
  Job::Work& work = job.work.edit();
  work.drafted += draft.size();
  work.accepted += accepted;
  work.draft_budget.stepped(draft.size(), accepted);

  Result<> settled = context_.settle_draft(slot, accepted == draft.size());
  // The tokens that were taken back join the next step's batch, unless there must be a snapshot after them now.
  const size_t taken_back = length + accepted - job.position();
  if (settled && taken_back > 0 && wants_snapshot()) {
    const engine::Append again{&slot, TokenSpan(job.tokens()).subspan(job.position(), taken_back)};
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
