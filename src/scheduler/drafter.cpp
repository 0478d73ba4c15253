#include "scheduler/drafter.h"

#include "scheduler/guard.h"

namespace hearth::scheduler {
namespace {

// Beyond these, a longer draft adds little speed and makes a wrong one dearer.
constexpr size_t kLookupTokens = 15;
constexpr size_t kMtpTokens = 1;
constexpr size_t kMostTunedMtpTokens = 4;
// A head is right most of the time, so it may lose this many steps before it is doubted.
constexpr double kMtpRisk = 8;
// To find forced text. It is a small part of the step of any model that can write a call.
constexpr double kForcingSeconds = 0.0005;

size_t usual_length(Draft method) {
  return method == Draft::lookup ? kLookupTokens : method == Draft::mtp ? kMtpTokens : kLongestDraft;
}

}  // namespace

Repeat Drafter::best_repeat(const Job& job) {
  Repeat here = find_repeat(job.tokens());
  Repeat past;
  attempt("search earlier replies", [&] { past = past_.find(job.prompt.caller, job.tokens()); });
  // The journal also has the replies of models with other vocabularies.
  const auto is_foreign = [&](Token token) { return !job.generation->is_token(token); };
  past.sequel.erase(std::ranges::find_if(past.sequel, is_foreign), past.sequel.end());
  return past.length > here.length && !past.sequel.empty() ? std::move(past) : std::move(here);
}

Proposal Drafter::propose_tuned(const Job& job, size_t most, size_t replies) {
  Repeat repeat = best_repeat(job);
  // To follow a syntax ahead takes time, which other replies should not wait for.
  Tokens forced;
  if (replies == 1) attempt("follow a syntax", [&] { forced = job.generation->forced_tokens(kForcingSeconds); });
  if (common_prefix(forced, repeat.sequel) < forced.size()) repeat = {0, forced};
  const DraftOffer offer{.matched = repeat.length,
                         .looked_up = std::min(most, repeat.sequel.size()),
                         .from_head = context_.has_head() ? std::min(most, kMostTunedMtpTokens) : 0,
                         .replies = replies,
                         .forced = forced.size()};
  const DraftChoice choice = job.work->draft_tuner.choose(costs_, offer);
  Proposal proposal{.source = choice.source, .offer = offer, .foretold = offer.looked_up > 0 ? repeat.sequel[0] : 0};
  if (choice.source == Draft::lookup) append(proposal.tokens, TokenSpan(repeat.sequel).first(choice.length));
  if (choice.source == Draft::mtp) proposal.from_head = choice.length;
  return proposal;
}

Result<Proposal> Drafter::propose(const Job& job, size_t most, size_t replies) {
  most = std::min({most, policy_.draft_tokens > 0 ? policy_.draft_tokens : usual_length(policy_.draft), kLongestDraft,
                   job.generation->left_to_sample() - 1, (*job.slot)->most_drafted()});
  Proposal proposal;
  // Only a measurement can say that a draft is worth leaving a shared batch for.
  if (most == 0 || (replies > 1 && policy_.draft != Draft::automatic)) return proposal;
  if (policy_.draft == Draft::automatic) {
    proposal = propose_tuned(job, most, replies);
  } else if (policy_.draft == Draft::lookup) {
    proposal.tokens = look_up(best_repeat(job), most, !job.work->draft_budget.allows(0));
  } else if (policy_.draft == Draft::mtp && job.work->draft_budget.allows(kMtpRisk)) {
    proposal.from_head = most;
  }
  if (proposal.from_head > 0) {
    const Stopwatch watch;
    slots_.make_room(proposal.from_head);
    auto drafted = context_.draft(**job.slot, job.tokens().back(), proposal.from_head);
    HEARTH_TRY(drafted);
    proposal.tokens = std::move(*drafted);
    proposal.head_seconds = watch.seconds();
  }
  // A reply that ends, or begins a call, in the middle of a draft would have to go back for its snapshot.
  const auto ends_draft = [&](Token token) { return is_cell(token) || job.generation->is_marker(token); };
  proposal.tokens.erase(std::ranges::find_if(proposal.tokens, ends_draft), proposal.tokens.end());
  return proposal;
}

void Drafter::stepped(const Job& job, Job::Work& work, const Proposal& proposal, size_t accepted, size_t repaired,
                      double seconds) {
  const size_t drafted = proposal.tokens.size();
  work.drafted += drafted;
  work.accepted += accepted;
  work.draft_budget.stepped(drafted, accepted);
  if (policy_.draft != Draft::automatic) return;
  if (proposal.source == Draft::lookup && drafted > 0) {
    work.draft_tuner.foretold(proposal.offer, accepted, accepted < drafted);
  } else if (proposal.offer.looked_up > 0) {
    const bool right = job.tokens().rbegin()[accepted] == proposal.foretold;
    work.draft_tuner.foretold(proposal.offer, right ? 1 : 0, !right);
  }
  // The head's time is no part of a plain step, even if its draft was cut to nothing.
  if (drafted > 0) seconds += proposal.head_seconds;
  work.draft_tuner.stepped(costs_, {{proposal.source, drafted}, accepted, repaired, seconds, proposal.head_seconds});
}

void Drafter::stepped_with_others(Job::Work& work, size_t replies, double seconds) const {
  work.draft_budget.stepped(0, 0);
  work.draft_tuner.stepped_with_others(costs_, replies, seconds);
}

}  // namespace hearth::scheduler
