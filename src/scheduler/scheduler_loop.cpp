// The loop of the model's thread, and every change of a job's state.
#include "scheduler/guard.h"
#include "scheduler/scheduler.h"

namespace hearth::scheduler {
namespace {

// Clients that have waited for a restart come back at once.
constexpr double kUpkeepAfterSeconds = 3;
constexpr auto kIdleTick = std::chrono::milliseconds(200);
// While every job waits for a file or a fetch.
constexpr auto kWaitTick = std::chrono::milliseconds(1);
// A restore gets as much time as the step before it, or this much if nothing else is running.
constexpr double kRestoreSeconds = 0.05;

bool is_background(const std::unique_ptr<Job>& job) { return job->kind == JobKind::background; }

// A running job that is about to compute more of a prefix than the cache has, and the place where the two part.
struct Twin {
  Job* job;
  Mark fork;
};

std::optional<Twin> find_twin(const Job& job, size_t cached, const std::list<std::unique_ptr<Job>>& others) {
  const size_t last_mark = job.prompt.marks.empty() ? 0 : job.prompt.marks.back().position;
  for (const auto& other : others) {
    if (!other->running() || is_background(other) || other->prompt.infill || other->group() != job.group()) continue;
    // A prompt's last token is computed for its reply, which a job that only prefills must never begin.
    const TokenSpan prefilled = TokenSpan(other->prompt.tokens).first(other->prompt.tokens.size() - 1);
    const size_t common = common_prefix(prefilled, TokenSpan(job.tokens()).first(last_mark));
    if (common <= cached + cache::kSlack || common <= other->position()) continue;
    return Twin{other.get(), {common, common == last_mark ? Retention::tip : Retention::shared}};
  }
  return std::nullopt;
}

}  // namespace

void Scheduler::run() {
  engine::adopt_thread();
  for (bool busy = false;;) {
    const auto patience = jobs_.empty() ? kIdleTick : busy ? std::chrono::milliseconds(0) : kWaitTick;
    Inbox::Delivery delivery = inbox_.take(patience);
    jobs_.splice(jobs_.end(), delivery.jobs);
    for (auto& task : delivery.tasks) task();
    if (delivery.closed) break;
    finish_cancelled();
    if (jobs_.empty() && quiet_.seconds() >= kUpkeepAfterSeconds) {
      attempt("plan a rewarm", [&] {
        if (auto rewarm = next_rewarm_()) jobs_.push_back(std::move(rewarm));
      });
      if (jobs_.empty()) jobs_.splice(jobs_.end(), upkeep_);
    }
    if (std::ranges::all_of(jobs_, is_background)) {
      attempt("tend the cache", [&] { parts_.flusher.idle(quiet_.seconds()); });
    }
    // A context that a failure has closed takes its memory again.
    if (const auto opened = jobs_.empty() ? Result<>() : parts_.context.open(); !opened) {
      while (!jobs_.empty()) finish(*jobs_.front(), Ending::failed, opened.error().message);
    }
    publish();
    busy = step();
  }
  while (!jobs_.empty()) finish(*jobs_.front(), Ending::cancelled, "the server is shutting down");
  if (parts_.sharing != nullptr) parts_.sharing->stop();
  parts_.flusher.shut_down();
  publish();
}

bool Scheduler::step() {
  for (auto next = jobs_.begin(); next != jobs_.end();) {
    Job& job = **next++;
    if (parts_.sharing != nullptr) attempt("use the shared cache", [&] { look_for_state(job); });
    if (job.status->state == JobState::restoring) advance_restore(job, last_step_seconds_);
  }
  const bool may_admit = std::cmp_less(std::ranges::count_if(jobs_, &Job::running), limits_.most_running);
  std::vector<Job*> queue;
  std::vector<JobView> views;
  for (const auto& job : jobs_) {
    queue.push_back(job.get());
    JobView& view = views.emplace_back(view_of(*job, may_admit));
    // A job whose prefix another is just computing waits for a snapshot there, and so it is computed only once.
    if (!may_admit || job->running() || view.state == JobState::fetching || is_background(job) || !uses_cache(*job))
      continue;
    if (const auto twin = find_twin(*job, view.computed, jobs_)) {
      Checkpointer::plan_snapshot(*twin->job, twin->fork);
      view.behind_twin = true;
    }
  }
  for (size_t i = 0; i < queue.size(); ++i) {
    if (!queue[i]->running() || views[i].state == JobState::restoring) continue;
    views[i].until_snapshot = checkpointer_.until_snapshot(*queue[i]);
    if (queue[i]->request.conversation.images.empty()) continue;
    const TokenSpan pending = TokenSpan(queue[i]->tokens()).last(queue[i]->pending());
    views[i].until_image = std::ranges::find_if(pending, is_cell) - pending.begin();
    views[i].image = image_length(pending.subspan(views[i].until_image));
  }

  const Step next = schedule(views, limits_, runner_.pacing());
  const Stopwatch watch;
  if (const auto* admission = std::get_if<Admit>(&next)) {
    admit(*queue[admission->job], *admission, queue);
  } else if (const auto* preemption = std::get_if<Preempt>(&next)) {
    preempt(*queue[preemption->job]);
  } else if (const auto* prefill = std::get_if<Prefill>(&next)) {
    record(runner_.prefill(*queue[prefill->job], prefill->tokens, prefill->use));
    after_batch(watch.seconds());
  } else if (const auto* decode = std::get_if<Decode>(&next)) {
    std::vector<Job*> batch(decode->jobs.size());
    std::ranges::transform(decode->jobs, batch.begin(), [&](size_t i) { return queue[i]; });
    std::vector<Outcome> outcomes = runner_.decode(std::move(batch), decode->most_drafted);
    std::erase_if(queue, [](const Job* job) { return job->status->state != JobState::decoding; });
    ModelRunner::share_time(queue, watch.seconds());
    for (Outcome& outcome : outcomes) record(std::move(outcome));
    after_batch(watch.seconds());
  }
  const bool idle = std::holds_alternative<Idle>(next);
  last_step_seconds_ = idle ? kRestoreSeconds : watch.seconds();
  return !idle;
}

void Scheduler::look_for_state(Job& job) {
  Job::Status& status = job.status.edit();
  if (!std::exchange(status.asked_shared, true) && job.kind != JobKind::background && uses_cache(job)) {
    const size_t cached = slots_.cached(job);
    const size_t lacking = job.tokens().size() - cached;
    auto token_seconds = runner_.cost().seconds(cached, lacking);
    if (token_seconds) *token_seconds /= lacking;
    if (parts_.sharing->begin_fetch(job, cached, token_seconds)) status.state = JobState::fetching;
  } else if (const auto position = status.state == JobState::fetching ? parts_.sharing->fetched(job) : std::nullopt) {
    status.state = JobState::waiting;
    status.fetched = *position;
    status.fetch_seconds = job.age.seconds();
  }
}

// The cache is asked about a waiting job only if there is a slot that it could have.
JobView Scheduler::view_of(const Job& job, bool may_admit) {
  const bool asks_cache = may_admit && job.kind != JobKind::background;
  return {.kind = job.kind,
          .state = job.status->state,
          .standing = job.status->standing,
          .tokens = job.tokens().size(),
          .computed = job.running() ? (*job.slot)->cells()
                      : asks_cache  ? slots_.cached(job)
                                    : 0,
          .suspect = job.work->suspect,
          .overdrawn = job.work->constraint_share.overdrawn(),
          .infill = job.prompt.infill && job.kind == JobKind::generate,
          .person = job.prompt.caller.person};
}

void Scheduler::admit(Job& job, const Admit& admission, std::span<Job* const> queue) {
  for (const size_t older : admission.overtakes) ++queue[older]->status.edit().standing.overtaken;
  Job::Status& status = job.status.edit();
  status.standing = {.borrows = admission.borrows};
  status.state = JobState::restoring;
  if (const auto acquired = guard([&] { slots_.acquire(job); }); !acquired) {
    return finish(job, Ending::failed, acquired.error().message);
  }
  advance_restore(job, 0);
}

// No reply waits for the disk.
void Scheduler::advance_restore(Job& job, double seconds) {
  const bool may_wait =
      std::ranges::none_of(jobs_, [](const auto& at) { return at->status->state == JobState::decoding; });
  Job::Status& status = job.status.edit();
  const auto advanced = guard([&] {
    std::optional<cache::Hit> hit = slots_.advance(job, seconds, may_wait);
    if (!hit) return;
    hit = checkpointer_.admitted(job, *hit);
    status.state = JobState::prefilling;
    if (parts_.sharing != nullptr) parts_.sharing->forget(job);
    if (status.hit) return;
    if (status.fetched > 0 && hit->cached == status.fetched) hit->tier = cache::Tier::shared;
    status.hit = hit;
    if (job.kind != JobKind::background) status.miss = explain_miss(job.request, job.prompt, *hit);
  });
  if (!advanced) {
    if (job.running()) (*job.slot)->clear();
    finish(job, Ending::failed, advanced.error().message);
  } else if (status.state == JobState::prefilling) {
    record({&job});
  }
}

void Scheduler::preempt(Job& job) {
  if (job.status->state != JobState::restoring) {
    attempt("save a request that gives way", [&] { checkpointer_.preempted(job); });
  }
  slots_.release(job);
  job.status.edit().state = job.status->hit ? JobState::preempted : JobState::waiting;
}

void Scheduler::record(Outcome outcome) {
  Job& job = *outcome.job;
  if (outcome.ending) return finish(job, *outcome.ending, std::move(outcome.detail));
  if (job.generation->sampled() > 0 && job.pending() == 1) job.status.edit().state = JobState::decoding;
  if (const auto kept = guard([&] { checkpointer_.advanced(job); }); !kept) {
    return finish(job, Ending::failed, kept.error().message);
  }
  const bool prefilled = job.checkpoints->plan.empty() || job.pending() == 1;
  if (job.kind != JobKind::generate && prefilled) finish(job, Ending::complete);
}

void Scheduler::after_batch(double seconds) {
  if (!parts_.context.is_open()) {
    // A failure has emptied every slot. The jobs that go on come back from their last snapshots.
    for (const auto& job : jobs_) {
      if (job->running()) preempt(*job);
    }
  }
  if (!parts_.flusher.computed(seconds)) return;
  attempt("save running requests", [&] {
    for (const auto& job : jobs_) {
      if (job->running()) checkpointer_.record_progress(*job);
    }
    parts_.flusher.flush(cache::Flush::tips);
  });
}

void Scheduler::finish(Job& job, Ending ending, std::string detail) {
  const auto closed = guard([&] {
    const Ending last = ModelRunner::close_reply(job, ending);
    if (std::exchange(ending, last) != last) detail = job.generation->detail();
  });
  if (!closed) {
    ending = Ending::failed;
    detail = closed.error().message;
  }
  if (job.status->state == JobState::restoring) slots_.release(job);
  attempt("keep a reply", [&] { checkpointer_.finished(job, ending); });
  slots_.release(job);
  // Another replica may have deleted it while it ran.
  const bool deleted = parts_.journal.is_deleted(job.prompt.conversation);
  if (deleted) slots_.clear_idle([&](const Hash& conversation) { return conversation == job.prompt.conversation; });
  if (parts_.sharing != nullptr) {
    parts_.sharing->forget(job);
    if (job.status->hit && uses_cache(job)) attempt("publish a turn", [&] { parts_.sharing->publish(job, ending); });
  }
  if (job.kind != JobKind::background) {
    inbox_.journalled(job);
    quiet_ = {};
  }
  if (job.kind == JobKind::generate && ending == Ending::complete && !deleted) queue_successor(job);
  const explain::RequestReport report = job.report(ending);
  report_end(job, report);
  if (ending == Ending::failed) log::warn("uid={} failed: {}", report.uid, detail);

  // A client that has its reply must find the journal and the counts up to date.
  const std::shared_ptr<Stream> stream = job.stream;
  jobs_.remove_if([&](const auto& at) { return at.get() == &job; });
  publish();
  stream->push(Finished{ending, report.usage, std::move(detail), report});
}

void Scheduler::finish_cancelled() {
  for (auto next = jobs_.begin(); next != jobs_.end();) {
    Job& job = **next++;
    if (job.stream->cancelled()) finish(job, Ending::cancelled);
  }
}

void Scheduler::queue_successor(const Job& done) {
  attempt("prepare the next turn", [&] {
    if (auto next = successor_(done)) jobs_.push_back(std::move(next));
  });
  // No background job has a slot, since a request was running.
  if (std::cmp_greater(std::ranges::count_if(jobs_, is_background), kMostBackgroundJobs)) {
    jobs_.erase(std::ranges::find_if(jobs_, is_background));
  }
}

}  // namespace hearth::scheduler
