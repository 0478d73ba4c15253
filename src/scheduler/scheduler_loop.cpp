// The loop of the model's thread, and every change of a job's state.
#include "scheduler/guard.h"
#include "scheduler/scheduler.h"

namespace hearth::scheduler {
namespace {

// Clients that have waited for a restart come back at once.
constexpr double kUpkeepAfterSeconds = 3;
constexpr auto kIdleTick = std::chrono::milliseconds(200);

bool is_background(const std::unique_ptr<Job>& job) { return job->kind == JobKind::background; }

// A running job that is about to compute more of a prefix than the cache has, and the place where the two part.
struct Twin {
  Job* job;
  Mark fork;
};

std::optional<Twin> find_twin(const Job& job, size_t cached, const std::list<std::unique_ptr<Job>>& others) {
  const size_t last_mark = job.prompt.marks.empty() ? 0 : job.prompt.marks.back().position;
  for (const auto& other : others) {
    if (!other->running() || is_background(other)) continue;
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
  while (true) {
    Inbox::Delivery delivery = inbox_.take(jobs_.empty() ? kIdleTick : std::chrono::milliseconds(0));
    jobs_.splice(jobs_.end(), delivery.jobs);
    for (auto& task : delivery.tasks) task();
    if (delivery.closed) break;
    finish_cancelled();
    if (jobs_.empty() && quiet_.seconds() >= kUpkeepAfterSeconds) jobs_.splice(jobs_.end(), upkeep_);
    if (std::ranges::all_of(jobs_, is_background)) {
      attempt("tend the cache", [&] { parts_.flusher.idle(quiet_.seconds()); });
    }
    // A context that a failure has closed takes its memory again.
    if (const auto opened = jobs_.empty() ? Result<>() : parts_.context.open(); !opened) {
      while (!jobs_.empty()) finish(*jobs_.front(), Ending::failed, opened.error().message);
    }
    publish();
    step();
  }
  while (!jobs_.empty()) finish(*jobs_.front(), Ending::cancelled, "the server is shutting down");
  parts_.flusher.shut_down();
  publish();
}

void Scheduler::step() {
  const bool may_admit = std::cmp_less(std::ranges::count_if(jobs_, &Job::running), limits_.most_running);
  std::vector<Job*> queue;
  std::vector<JobView> views;
  for (const auto& job : jobs_) {
    queue.push_back(job.get());
    JobView& view = views.emplace_back(view_of(*job, may_admit));
    // A job whose prefix another is just computing waits for a snapshot there, and so it is computed only once.
    if (!may_admit || job->running() || is_background(job) || !policy_.reuse) continue;
    if (const auto twin = find_twin(*job, view.computed, jobs_)) {
      Checkpointer::plan_snapshot(*twin->job, twin->fork);
      view.behind_twin = true;
    }
  }
  for (size_t i = 0; i < queue.size(); ++i) {
    if (!queue[i]->running()) continue;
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
}

// The cache is asked about a waiting job only if there is a slot that it could have.
JobView Scheduler::view_of(const Job& job, bool may_admit) {
  const bool asks_cache = may_admit && job.kind != JobKind::background;
  return {.kind = job.kind,
          .state = job.status->state,
          .standing = job.status->standing,
          .tokens = job.tokens().size(),
          .computed = job.running() ? job.position()
                      : asks_cache  ? slots_.cached(job.tokens())
                                    : 0,
          .suspect = job.work->suspect,
          .overdrawn = job.work->constraint_share.overdrawn()};
}

void Scheduler::admit(Job& job, const Admit& admission, std::span<Job* const> queue) {
  for (const size_t older : admission.overtakes) ++queue[older]->status.edit().standing.overtaken;
  Job::Status& status = job.status.edit();
  status.standing = {.borrows = admission.borrows};
  const auto admitted = guard([&] {
    const cache::Hit hit = checkpointer_.admitted(job, slots_.acquire(job));
    if (std::exchange(status.state, JobState::prefilling) == JobState::preempted) return;
    status.hit = hit;
    if (job.kind != JobKind::background) status.miss = explain_miss(job.request, job.prompt, hit);
  });
  if (admitted) return record({&job});
  // A restore may have stopped halfway.
  if (job.running()) (*job.slot)->clear();
  finish(job, Ending::failed, admitted.error().message);
}

void Scheduler::preempt(Job& job) {
  attempt("save a request that gives way", [&] { checkpointer_.preempted(job); });
  slots_.release(job);
  job.status.edit().state = JobState::preempted;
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
  attempt("keep a reply", [&] { checkpointer_.finished(job, ending); });
  if (job.running()) slots_.release(job);
  if (job.kind != JobKind::background) {
    inbox_.journalled(job);
    quiet_ = {};
  }
  if (job.kind == JobKind::generate && ending == Ending::complete) queue_successor(job);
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
