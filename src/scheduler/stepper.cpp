#include "scheduler/stepper.h"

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
// The shortest prefill goes first, but one chunk in this many goes to the oldest.
constexpr size_t kOldestTurn = 4;

// Beyond these, a longer draft adds little speed and makes a wrong guess dearer.
constexpr size_t kLookupTokens = 15;
constexpr size_t kMtpTokens = 1;
// A head is right most of the time, so it may lose this many steps before it is doubted.
constexpr double kMtpRisk = 8;

size_t smallest_chunk(const engine::Context& context, size_t on_cpu) {
  return context.all_on_gpu() ? kSmallestGpuChunk : on_cpu;
}

}  // namespace

Stepper::Stepper(engine::Context& context, Seating& seating, Keeper& keeper, const Policy& policy)
    : context_(context),
      seating_(seating),
      keeper_(keeper),
      policy_(policy),
      longest_chunk_(std::min(policy.chunk_tokens.value_or(SIZE_MAX), context.batch_tokens())),
      alone_(kLongestChunkSeconds, smallest_chunk(context, kSmallestChunk), longest_chunk_, longest_chunk_),
      beside_replies_(kBriefChunkSeconds, smallest_chunk(context, kSmallestBriefChunk), longest_chunk_, kSmallestChunk),
      background_(kBriefChunkSeconds, smallest_chunk(context, kSmallestBriefChunk), longest_chunk_,
                  kSmallestBriefChunk) {}

std::vector<Ended> Stepper::step(std::span<Job* const> seated) {
  std::vector<Job*> decoding;
  std::vector<Job*> prefilling;
  for (Job* job : seated) (job->decoding() ? decoding : prefilling).push_back(job);
  Job* chosen = choose_prefill(prefilling, decoding.size());
  // libllama runs sequences of unequal length apart anyway. A prefill's chunks go between the steps for that reason
  // too.
  const auto apart = std::ranges::find_if(decoding, [](const Job* job) { return job->undone > 0 || job->suspect; });
  if (apart != decoding.end()) decoding = {*apart};
  std::ranges::sort(decoding, {}, &Job::slot);
  const size_t to_decode = decoding.size() == 1 ? decoding[0]->pending() : decoding.size();
  if (to_decode > 0 && to_decode <= seating_.room() && (chosen == nullptr || decode_credit_ > 0)) {
    // In a batch of several replies, the arithmetic that a draft would use is already at work.
    const Result<Tokens> draft = decoding.size() == 1 ? draft_for(*decoding[0]) : Tokens();
    if (!draft) {
      fail(*decoding[0], draft.error());
    } else {
      draft->empty() ? decode(decoding) : check_draft(*decoding[0], *draft);
    }
  } else if (chosen != nullptr) {
    prefill(*chosen, chosen->background ? background_ : decoding.empty() ? alone_ : beside_replies_);
  } else if (!seated.empty()) {
    // The context is full of running jobs. The one that is cheapest to bring back gives way.
    Job& job = **std::ranges::min_element(seated, {}, [](const Job* at) { return at->tokens.size(); });
    keeper_.suspended(job);
    seating_.release(job);
  }
  if (!context_.is_open()) {
    // A failure has emptied every slot. The jobs that go on come back from their last snapshots.
    for (Job* job : seated) seating_.release(*job);
  }
  return std::exchange(ended_, {});
}

Job* Stepper::choose_prefill(std::span<Job* const> prefilling, size_t replies) const {
  // Prefill leaves the last of the room to the replies that are under way.
  if (prefilling.empty() || seating_.room() <= replies * kReplyHeadroom) return nullptr;
  if (chunks_run_ % kOldestTurn == kOldestTurn - 1 && prefilling.front()->pending() <= seating_.room()) {
    return prefilling.front();
  }
  return *std::ranges::min_element(prefilling, {}, &Job::pending);
}

void Stepper::prefill(Job& job, ChunkSize& chunk) {
  if (job.request.prefill_only && (job.plan.empty() || job.pending() == 1)) return conclude(job, Ending::complete);
  const size_t position = job.position();
  size_t count = std::min({job.pending(), chunk.tokens(), seating_.room()});
  if (!job.plan.empty()) count = std::min(count, job.plan.front().position - position);
  seating_.make_room(count);
  const engine::Append batch{job.slot, TokenSpan(job.tokens).subspan(position, count), count == job.pending()};
  const Stopwatch watch;
  if (const auto ran = context_.decode({&batch, 1}); !ran) return fail(job, ran.error());
  const double seconds = watch.seconds();
  job.prefill_seconds += seconds;
  job.prefilled += count;
  decode_credit_ = seconds;
  ++chunks_run_;
  chunk.ran(count, seconds);
  // In a batch this small, most of the time goes on reading the weights.
  if (count >= std::min(kSmallestChunk, longest_chunk_)) pace_.ran(position, count, seconds);
  record(job, 0);
}

void Stepper::decode(std::span<Job* const> jobs) {
  const Stopwatch watch;
  std::vector<engine::Append> batch;
  size_t count = 0;
  for (Job* job : jobs) {
    batch.push_back({job->slot, TokenSpan(job->tokens).last(job->pending()), true});
    count += job->pending();
  }
  seating_.make_room(count);
  const auto ran = context_.decode(batch);
  for (size_t row = 0; row < jobs.size(); ++row) {
    Job& job = *jobs[row];
    job.undone = 0;
    // The fault may be another's, so each tries again alone.
    job.suspect = !ran;
    job.draft_budget.stepped(0, 0);
    if (ran) {
      record(job, row);
    } else if (jobs.size() == 1) {
      fail(job, ran.error());
    }
  }
  const double seconds = watch.seconds();
  decode_credit_ -= seconds;
  for (Job* job : jobs) job->decode_seconds += seconds;
}

Result<Tokens> Stepper::draft_for(Job& job) {
  if (policy_.draft == Draft::none || job.undone > 0 || job.suspect) return Tokens();
  const Stopwatch watch;
  const bool lookup = policy_.draft == Draft::lookup;
  size_t most = policy_.draft_tokens > 0 ? policy_.draft_tokens : lookup ? kLookupTokens : kMtpTokens;
  most = std::min({most, kLongestDraft, job.max_tokens - job.sampled - 1, seating_.room() - job.pending(),
                   keeper_.tokens_until_due(job)});
  Tokens draft;
  if (lookup) {
    append(draft, look_up(job.tokens, most, !job.draft_budget.allows(0)));
  } else if (job.draft_budget.allows(kMtpRisk)) {
    seating_.make_room(most);
    auto guessed = context_.guess(*job.slot, job.tokens.back(), most);
    HEARTH_TRY(guessed);
    draft = std::move(*guessed);
  }
  // A reply that ends, or begins a call, in the middle of a draft would have to go back for its snapshot.
  const auto marker = [&](Token token) { return job.vocabulary.marker(job.vocabulary.piece(token)).has_value(); };
  draft.erase(std::ranges::find_if(draft, marker), draft.end());
  job.decode_seconds += watch.seconds();
  return draft;
}

// Every token is drawn from the model's own logits, as without a draft. The draft only decides which are at hand.
void Stepper::check_draft(Job& job, TokenSpan draft) {
  const Stopwatch watch;
  Tokens tokens = {job.tokens.back()};
  append(tokens, draft);
  seating_.make_room(tokens.size());
  const size_t length = job.tokens.size();
  const size_t first_call = job.first_call;
  if (const auto ran = context_.try_out(*job.slot, tokens, draft.size()); !ran) return fail(job, ran.error());

  size_t accepted = 0;
  std::optional<Ending> ending = job.advance(context_.logits(0));
  const auto wants_snapshot = [&] { return ending || job.first_call != first_call; };
  while (!wants_snapshot() && accepted < draft.size() && job.tokens.back() == draft[accepted]) {
    ending = job.advance(context_.logits(++accepted));
  }
  job.drafted += draft.size();
  job.accepted += accepted;
  job.draft_budget.stepped(draft.size(), accepted);

  Result<> settled = context_.end_trial(*job.slot, accepted == draft.size());
  // The tokens that were taken back join the next step's batch, unless there must be a snapshot after them now.
  job.undone = length + accepted - job.position();
  if (settled && job.undone > 0 && wants_snapshot()) {
    const engine::Append again{job.slot, TokenSpan(job.tokens).subspan(job.position(), std::exchange(job.undone, 0))};
    settled = context_.decode({&again, 1});
  }
  settled ? conclude(job, ending) : fail(job, settled.error());
  decode_credit_ -= watch.seconds();
  job.decode_seconds += watch.seconds();
}

void Stepper::record(Job& job, size_t row) {
  conclude(job, job.pending() == 0 ? job.advance(context_.logits(row)) : std::nullopt);
}

void Stepper::conclude(Job& job, std::optional<Ending> ending) {
  if (ending == Ending::failed) return fail(job, {job.failure});
  if (ending) return ended_.push_back({&job, *ending, job.reply.parser().stopped_by().value_or("")});
  if (const auto kept = guard([&] { keeper_.stepped(job); }); !kept) fail(job, kept.error());
}

}  // namespace hearth::scheduler
