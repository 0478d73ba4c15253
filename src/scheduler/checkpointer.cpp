#include "scheduler/checkpointer.h"

#include "chat/diff/replies.h"

namespace hearth::scheduler {
namespace {

// Whether a later request could hold just a part of the reply.
bool may_be_cut(const Job& job) { return job.request.streamed || !job.request.stop.empty(); }

// Whether its last snapshot no longer serves the place where it stands.
bool has_moved_on(const Job& job) { return job.position() > job.checkpoints->last + cache::kSlack; }

// A long reply gets lasting snapshots too. A draft can pass the exact place, so each is due a little early.
bool is_spacing_due(const Job& job) {
  const size_t since = std::max(job.prompt.history, job.checkpoints->last_in_reply);
  return job.position() + kLongestDraft >= since + kMostTokensApart;
}

}  // namespace

cache::Hit Checkpointer::admitted(Job& job, cache::Hit hit) {
  if (!policy_.uses_cache()) return hit;
  if (job.prompt.infill) {
    plan_infill(job);
    return hit;
  }
  flusher_.reload_if_store_changed();
  Job::Checkpoints& checkpoints = job.checkpoints.edit();
  std::vector<Mark> marks = job.prompt.marks;
  const cache::Match match = cache_.for_group(job.group()).match(job.prompt.tokens);
  if (match.forks && match.common > hit.cached + cache::kSlack && match.common < job.prompt.history) {
    marks.push_back({match.common, Retention::shared});
  }
  cache_.for_group(job.group()).promote(job.tokens(), marks);
  // A resident slot can be ahead of its last snapshot.
  checkpoints.last = cache_.for_group(job.group()).match((*job.slot)->tokens()).position;
  std::erase_if(marks, [&](const Mark& mark) { return mark.position < hit.cached; });
  const auto plan = cache::plan(std::move(marks), checkpoints.last);
  checkpoints.plan.assign(plan.begin(), plan.end());
  if (job.status->hit) return hit;

  checkpoints.lease = cache_.for_group(job.group()).begin(job.prompt.tokens, hit.cached);
  checkpoints.lease.owner = job.owner();
  // The slot holds more than the cache kept, so count this conversation as reused.
  if (has_moved_on(job)) checkpoints.lease.reuse = std::max(checkpoints.lease.reuse, 1U);
  if (!hit.reject && cache_.for_group(job.group()).lost_to_other_model(job.prompt.tokens, hit.cached))
    hit.reject = cache::Reject::other_model;
  return hit;
}

// Each snapshot cuts the prefill in two, so one is taken only where none is near.
void Checkpointer::plan_infill(Job& job) {
  infills_.use(job.tokens(), job.prompt.marks, job.group());
  std::deque<Mark>& plan = job.checkpoints.edit().plan;
  plan.clear();
  // A job that only prefills ends with its plan.
  if (!infills_.needs_snapshots() && job.kind == JobKind::generate) return;
  for (const Mark& mark : job.prompt.marks) {
    if (mark.position > (plan.empty() ? job.position() : plan.back().position) + cache::kSlack) plan.push_back(mark);
  }
}

void Checkpointer::plan_snapshot(Job& job, const Mark& mark) {
  std::deque<Mark>& plan = job.checkpoints.edit().plan;
  const auto after = std::ranges::upper_bound(plan, mark.position, {}, &Mark::position);
  if (after == plan.begin() || std::prev(after)->position + cache::kSlack < mark.position) plan.insert(after, mark);
}

void Checkpointer::advanced(Job& job) {
  const Job::Checkpoints& checkpoints = *job.checkpoints;
  const size_t position = job.position();
  if (!checkpoints.plan.empty() && checkpoints.plan.front().position == position) {
    save(job, checkpoints.plan.front().retention);
  } else if (job.prompt.infill) {
    return;
  } else if (position > 0 && position == job.generation->first_call()) {
    // Clients drop an unfinished call, and some rewrite a finished one.
    if (position > checkpoints.last + 2 * cache::kSlack) save(job, Retention::rolling);
  } else if (job.status->state == JobState::decoding && is_spacing_due(job)) {
    save(job, Retention::turn);
    job.checkpoints.edit().last_in_reply = position;
  } else if (job.status->state == JobState::decoding && position >= checkpoints.last + policy_.reply_interval) {
    save_if_matchable(job);
  }
}

size_t Checkpointer::until_snapshot(const Job& job) const {
  const Job::Checkpoints& checkpoints = *job.checkpoints;
  if (job.status->state == JobState::prefilling) {
    return checkpoints.plan.empty() ? SIZE_MAX : checkpoints.plan.front().position - job.position();
  }
  const size_t due = checkpoints.last + policy_.reply_interval;
  return !job.prompt.infill && may_be_cut(job) && job.position() < due ? due - std::min(due, job.tokens().size())
                                                                       : SIZE_MAX;
}

void Checkpointer::record_progress(Job& job) {
  if (job.prompt.infill) return;
  if (job.running() && job.status->state != JobState::restoring) save_if_matchable(job);
  if (job.request.streamed) journal(job, true);
}

void Checkpointer::preempted(Job& job) {
  if (!job.prompt.infill && has_moved_on(job)) save(job, Retention::rolling);
}

void Checkpointer::finished(Job& job, Ending ending) {
  if (job.prompt.infill) return;
  journal(job, job.request.streamed && (ending == Ending::cancelled || ending == Ending::failed));
  if (!job.running() || ending == Ending::failed) return;
  // If the job's snapshots went with deleted files, its slot can still supply the last one in full.
  if (flusher_.reload_if_store_changed())
    job.checkpoints.edit().last = cache_.for_group(job.group()).match((*job.slot)->tokens()).position;

  const chat::Reply& reply = job.generation->reply();
  size_t matchable = job.prompt.tokens.size();
  if (ending == Ending::complete || job.prompt.opening == chat::Opening::raw) {
    matchable = job.tokens().size();
  } else if (ending != Ending::cancelled || job.request.streamed) {
    matchable += chat::agreement(reply, reply.message()).tokens;
  }
  if (job.generation->first_call() > 0 && ending == Ending::complete) {
    const Mark call{job.generation->first_call(), Retention::tip};
    cache_.for_group(job.group()).promote(job.tokens(), {&call, 1});
  }
  // A reply that was cut keeps its rolling snapshots, since the client may have less of it than was sent.
  const Retention retention = ending == Ending::cancelled ? Retention::rolling : Retention::tip;
  if (job.position() <= matchable && has_moved_on(job)) {
    save(job, retention);
  } else if (job.position() <= matchable) {
    const Mark end{job.position(), retention};
    cache_.for_group(job.group()).promote(job.tokens(), {&end, 1});
  }
  job.checkpoints.edit().lease = {};
  cache_.for_group(job.group()).abandon(job.tokens(), matchable);
  if (const auto snapshot =
          cache_.for_group(job.group()).share(TokenSpan(job.tokens()).first(matchable), job.owner())) {
    journal_.add(chat::Share{job.prompt.conversation, job.prompt.caller.person, *snapshot});
  }
}

// A client can return neither a reply that it was never shown nor half a call, so no snapshot is taken in those.
void Checkpointer::save_if_matchable(Job& job) {
  const size_t prompt = job.prompt.tokens.size();
  const bool matchable =
      job.position() <= prompt || (may_be_cut(job) && job.generation->reply().trail()[job.position() - prompt]);
  if (matchable && has_moved_on(job)) save(job, Retention::rolling);
}

void Checkpointer::save(Job& job, Retention retention) {
  Job::Checkpoints& checkpoints = job.checkpoints.edit();
  engine::Slot& slot = **job.slot;
  if (job.prompt.infill) {
    infills_.save(slot, job.group());
  } else if (policy_.uses_cache()) {
    cache_.for_group(job.group()).save(slot.tokens(), retention, slot, checkpoints.lease);
  }
  checkpoints.last = job.position();
  while (!checkpoints.plan.empty() && checkpoints.plan.front().position <= job.position()) checkpoints.plan.pop_front();
}

void Checkpointer::journal(Job& job, bool interrupted) {
  flusher_.changed();
  prompter_.record(job.prompt, job.checkpoints->exchange, job.generation->reply(), interrupted);
}

}  // namespace hearth::scheduler
