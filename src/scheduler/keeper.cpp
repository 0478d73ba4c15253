#include "scheduler/keeper.h"

#include "chat/prompt/replay.h"

namespace hearth::scheduler {
namespace {

// Leaves two seconds for the writes, of the five after which a kill must lose nothing.
constexpr double kIdleFlush = 3;
// How often an idle server retries the disk and looks for expired entries.
constexpr double kUpkeep = 10;

// Whether a later request could hold just a part of the reply.
bool may_be_cut(const Job& job) { return job.request.streamed || !job.request.stop.empty(); }

// Whether its last snapshot no longer serves the place where it stands.
bool has_moved_on(const Job& job) { return job.position() > job.last_snapshot + cache::kSlack; }

}  // namespace

void Keeper::seated(Job& job, Start start) {
  if (!policy_.reuse) {
    job.start = job.start.value_or(start);
    return;
  }
  reload_if_store_changed();
  std::vector<cache::Mark> marks = job.prompt.marks;
  const cache::Match match = cache_.match(job.prompt.tokens);
  if (match.forks && match.common > start.cached + cache::kSlack && match.common < job.prompt.history) {
    marks.push_back({match.common, cache::Role::shared});
  }
  cache_.promote(job.tokens, marks);
  // A resident slot can be ahead of its last snapshot.
  job.last_snapshot = cache_.match(job.slot->tokens()).position;
  std::erase_if(marks, [&](const cache::Mark& mark) { return mark.position < start.cached; });
  const auto plan = cache::plan(std::move(marks), job.last_snapshot);
  job.plan.assign(plan.begin(), plan.end());

  if (!job.start) {
    job.lease = cache_.begin(job.prompt.tokens, start.cached);
    // It has come back, although the cache had no room for it.
    if (start.cached > job.last_snapshot + cache::kSlack) job.lease.reuse = std::max(job.lease.reuse, 1U);
    if (!start.reject && cache_.lost_to_other_model(job.prompt.tokens, start.cached)) {
      start.reject = cache::Reject::other_model;
    }
    job.start = start;
  }
  stepped(job);
}

void Keeper::stepped(Job& job) {
  if (!job.plan.empty() && job.plan.front().position == job.position()) {
    save(job, job.plan.front().role);
  } else if (job.first_call > 0 && job.position() == job.first_call) {
    // Clients drop an unfinished call, and some rewrite a finished one.
    if (job.position() > job.last_snapshot + 2 * cache::kSlack) save(job, cache::Role::rolling);
  } else if (job.decoding() && job.position() >= job.last_snapshot + policy_.reply_interval) {
    checkpoint(job);
  }
}

size_t Keeper::tokens_until_due(const Job& job) const {
  const size_t due = job.last_snapshot + policy_.reply_interval;
  return may_be_cut(job) && job.position() < due ? due - std::min(due, job.tokens.size()) : SIZE_MAX;
}

void Keeper::checkpoint(Job& job) {
  const size_t prompt = job.prompt.tokens.size();
  // A client can return neither a reply that it was never shown nor half a call.
  const bool matchable = job.position() <= prompt || (may_be_cut(job) && job.reply.trail()[job.position() - prompt]);
  if (matchable && has_moved_on(job)) save(job, cache::Role::rolling);
}

void Keeper::record_progress(Job& job) {
  if (job.slot != nullptr) checkpoint(job);
  if (job.request.streamed) prompter_.record(job.prompt, job.reply, true);
}

void Keeper::suspended(Job& job) {
  if (has_moved_on(job)) save(job, cache::Role::rolling);
}

void Keeper::finished(Job& job, Ending ending) {
  dirty_ = true;
  prompter_.record(job.prompt, job.reply,
                   job.request.streamed && (ending == Ending::cancelled || ending == Ending::failed));
  if (job.slot == nullptr || ending == Ending::failed) return;
  // If the job's snapshots went with deleted files, its slot can still supply the last one in full.
  if (reload_if_store_changed()) job.last_snapshot = cache_.match(job.slot->tokens()).position;

  size_t matchable = job.prompt.tokens.size();
  if (ending == Ending::complete || job.prompt.opening == chat::Opening::raw) {
    matchable = job.tokens.size();
  } else if (ending != Ending::cancelled || job.request.streamed) {
    matchable += chat::agreement(job.reply, job.reply.message()).tokens;
  }
  if (job.first_call > 0 && ending == Ending::complete) {
    const cache::Mark call{job.first_call, cache::Role::tip};
    cache_.promote(job.tokens, {&call, 1});
  }
  // A reply that was cut keeps its rolling snapshots, since the client may have less of it than was sent.
  const cache::Role role = ending == Ending::cancelled ? cache::Role::rolling : cache::Role::tip;
  if (job.position() <= matchable && has_moved_on(job)) {
    save(job, role);
  } else if (job.position() <= matchable) {
    const cache::Mark end{job.position(), role};
    cache_.promote(job.tokens, {&end, 1});
  }
  job.lease = {};
  cache_.abandon(job.tokens, matchable);
}

void Keeper::save(Job& job, cache::Role role) {
  if (policy_.reuse) cache_.save(job.slot->tokens(), role, *job.slot, job.lease);
  job.last_snapshot = job.position();
  while (!job.plan.empty() && job.plan.front().position <= job.position()) job.plan.pop_front();
}

void Keeper::computed(double seconds, std::span<Job* const> seated) {
  unsaved_seconds_ += seconds;
  if (unsaved_seconds_ < policy_.flush_after) return;
  for (Job* job : seated) record_progress(*job);
  flush(cache::Flush::tips);
}

// Takes over a folder that has become free, and finds out about deleted files before new state comes to depend on them.
bool Keeper::reload_if_store_changed() {
  reload_due_ = store_.refresh() || reload_due_;
  if (!reload_due_) return false;
  journal_.load();
  cache_.load();
  reload_due_ = false;
  dirty_ = true;
  return true;
}

void Keeper::flush(cache::Flush scope) {
  reload_if_store_changed();
  journal_.tend();
  cache_.flush(scope);
  unsaved_seconds_ = 0;
}

void Keeper::idle(double seconds) {
  if (seconds < kIdleFlush || (!dirty_ && since_upkeep_.seconds() < kUpkeep)) return;
  cache_.expire();
  flush(cache::Flush::all);
  dirty_ = false;
  since_upkeep_ = {};
}

Result<> Keeper::clear() {
  reload_if_store_changed();
  if (store_.options().capacity > 0 && !store_.owned()) {
    return fail("cannot clear {}, since it is read-only or another Hearth process is using it",
                store_.folder().string());
  }
  cache_.clear();
  journal_.clear();
  cache_.settle();
  return {};
}

void Keeper::shut_down() {
  // The last flush must know which of the earlier writes have failed.
  store_.drain();
  flush(cache::Flush::all);
  cache_.settle();
}

}  // namespace hearth::scheduler
