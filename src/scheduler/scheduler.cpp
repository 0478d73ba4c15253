#include "scheduler/scheduler.h"

#include "base/log.h"
#include "chat/prompt/history.h"
#include "scheduler/guard.h"

namespace hearth::scheduler {
namespace {

// A request with no more than this to compute is short, and may take room that a long prefill will want later.
constexpr size_t kShortTokens = 4096;
// How often later requests may overtake one that is waiting for room.
constexpr size_t kMostPassedOver = 16;
constexpr size_t kMostBackgroundJobs = 4;
constexpr auto kIdleTick = std::chrono::milliseconds(200);

// For work that no request waits for.
template <class Work>
void attempt(std::string_view what, const Work& work) {
  if (const auto done = guard(work); !done) log::warn("cannot {}: {}", what, done.error().message);
}

}  // namespace

Scheduler::Scheduler(engine::Context& context, cache::Cache& cache, Keeper& keeper, Inspector& inspector, Board& board,
                     const Policy& policy)
    : context_(context),
      cache_(cache),
      keeper_(keeper),
      inspector_(inspector),
      board_(board),
      policy_(policy),
      seating_(context, cache, policy.reuse),
      stepper_(context, seating_, keeper, policy) {
  publish();
  thread_ = std::thread([this] { run(); });
}

bool Scheduler::submit(std::unique_ptr<Job> job) {
  const std::lock_guard lock(mutex_);
  if (stopping_) return false;
  open_.insert(job->prompt.request.history);
  inbox_.push_back(std::move(job));
  submitted_.notify_one();
  return true;
}

size_t Scheduler::unseen() const {
  const std::lock_guard lock(mutex_);
  return inbox_.size();
}

template <class Errand>
auto Scheduler::between_steps(Errand errand) -> std::optional<decltype(errand())> {
  std::optional<decltype(errand())> result;
  std::unique_lock lock(mutex_);
  if (stopping_) return result;
  auto done = errands_.emplace_back([&] { result = errand(); }).get_future();
  lock.unlock();
  submitted_.notify_one();
  done.get();
  return result;
}

void Scheduler::journal_replies_before(const std::vector<chat::Message>& messages) {
  std::unique_lock lock(mutex_);
  if (open_.empty()) return;
  lock.unlock();
  const chat::History history = chat::History::of(messages);
  const auto earlier = std::span(history.keys).first(messages.size()).subspan(history.first);
  lock.lock();
  if (std::ranges::none_of(earlier, [&](const Hash& key) { return open_.contains(key); })) return;
  lock.unlock();
  between_steps([&] {
    finish_cancelled();
    for (const auto& job : jobs_) {
      if (job->request.streamed && std::ranges::count(earlier, job->prompt.request.history) > 0) {
        attempt("keep a reply", [&] { keeper_.record_progress(*job); });
      }
    }
    return true;
  });
}

std::optional<Forecast> Scheduler::forecast(const Request& request, const chat::Prompt& prompt) {
  return between_steps([&] {
    const size_t cached = seating_.cached(prompt.tokens);
    return Forecast{.prompt_tokens = prompt.tokens.size(),
                    .cached_tokens = cached,
                    .stabilized_lines = prompt.stabilized_lines,
                    .prefill_seconds = stepper_.pace().seconds(cached, prompt.tokens.size() - cached),
                    .miss = explain(request, prompt, {.cached = cached})};
  });
}

std::optional<std::vector<SnapshotNode>> Scheduler::snapshots() {
  return between_steps([&] { return inspector_.snapshots(context_.slots()); });
}

std::optional<Result<>> Scheduler::clear_cache() {
  return between_steps([&]() -> Result<> {
    HEARTH_TRY(keeper_.clear());
    set_back_.clear();
    seating_.clear_idle();
    publish();
    return {};
  });
}

void Scheduler::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  submitted_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Scheduler::run() {
  while (wait_for_work()) {
    finish_cancelled();
    // Reports that are polled would otherwise keep an idle server from ever reaching its idle tick.
    if (jobs_.empty()) tend();
    switch_background();
    if (const auto opened = context_.open(); !opened) {
      while (!jobs_.empty()) finish(*jobs_.front(), Ending::failed, opened.error().message);
    }
    seat_waiting();
    publish();
    const Stopwatch watch;
    for (Ended& ended : stepper_.step(seated())) finish(*ended.job, ended.ending, std::move(ended.detail));
    attempt("save running requests", [&] { keeper_.computed(watch.seconds(), seated()); });
  }
  while (!jobs_.empty()) finish(*jobs_.front(), Ending::cancelled, "the server is shutting down");
  keeper_.shut_down();
  publish();
}

bool Scheduler::wait_for_work() {
  std::unique_lock lock(mutex_);
  const auto wanted = [&] {
    return stopping_ || !inbox_.empty() || !errands_.empty() || !jobs_.empty() || !set_back_.empty();
  };
  while (!submitted_.wait_for(lock, kIdleTick, wanted)) {
    lock.unlock();
    tend();
    publish();
    lock.lock();
  }
  jobs_.splice(jobs_.end(), inbox_);
  auto errands = std::exchange(errands_, {});
  const bool goes_on = !stopping_;
  lock.unlock();
  for (auto& errand : errands) errand();
  return goes_on;
}

void Scheduler::finish_cancelled() {
  for (auto next = jobs_.begin(); next != jobs_.end();) {
    Job& job = **next++;
    if (job.stream->cancelled()) finish(job, Ending::cancelled);
  }
}

void Scheduler::tend() {
  attempt("tend the cache", [&] { keeper_.idle(quiet_.seconds()); });
}

std::vector<Job*> Scheduler::seated() {
  std::vector<Job*> jobs;
  for (const auto& job : jobs_) {
    if (job->slot != nullptr) jobs.push_back(job.get());
  }
  return jobs;
}

// Background work gives up its slot as soon as a request is here, and goes on from its snapshot when none is.
void Scheduler::switch_background() {
  if (jobs_.empty() && !set_back_.empty()) jobs_.splice(jobs_.end(), set_back_, set_back_.begin());
  if (jobs_.empty() || !jobs_.front()->background) return;
  if (jobs_.size() == 1) return tend();
  if (Job& job = *jobs_.front(); job.slot != nullptr) {
    keeper_.suspended(job);
    seating_.release(job);
  }
  set_back_.splice(set_back_.begin(), jobs_, jobs_.begin());
}

void Scheduler::seat_waiting() {
  std::vector<Job*> blocked;
  for (const auto& job : jobs_) {
    if (context_.slots().size() - seating_.free_slots() >= policy_.most_running) return;
    if (job->slot != nullptr) continue;
    const size_t cached = seating_.cached(job->tokens);
    if (policy_.reuse && waits_for_twin(*job, cached)) continue;
    if (!has_room_for(*job, job->tokens.size() - cached)) {
      if (job->passed_over >= kMostPassedOver) return;
      blocked.push_back(job.get());
      continue;
    }
    for (Job* older : blocked) ++older->passed_over;
    if (const auto done = guard([&] { seat(*job); }); !done) return fail_seating(*job, done.error());
  }
}

void Scheduler::seat(Job& job) {
  const bool first = !job.start;
  keeper_.seated(job, seating_.seat(job));
  if (first && !job.background) job.miss = explain(job.request, job.prompt, *job.start);
}

void Scheduler::fail_seating(Job& job, const Error& error) {
  if (job.slot != nullptr) job.slot->clear();
  finish(job, Ending::failed, error.message);
}

std::optional<Explanation> Scheduler::explain(const Request& request, const chat::Prompt& prompt, const Start& start) {
  auto miss = policy_.reuse ? inspector_.explain(request, prompt, start) : std::nullopt;
  if (miss) miss->seconds = stepper_.pace().seconds(start.cached, miss->tokens).value_or(0);
  return miss;
}

bool Scheduler::has_room_for(const Job& job, size_t to_compute) const {
  size_t promised = 0;
  size_t others = 0;
  size_t long_prefills = 0;
  for (const auto& other : jobs_) {
    if (other->slot == nullptr) continue;
    ++others;
    promised += other->pending();
    long_prefills += other->pending() > kShortTokens ? 1 : 0;
  }
  if (others == 0) return true;
  const size_t needed = job.tokens.size() + kReplyHeadroom;
  if (to_compute <= kShortTokens && !job.start) return needed <= seating_.room();
  // The last slot is kept for a short request, if all the rest are in for a long time.
  return needed + promised <= seating_.room() && (seating_.free_slots() > 1 || long_prefills < others);
}

// A job whose prefix another is just computing waits for a snapshot there, and so computes it only once.
bool Scheduler::waits_for_twin(const Job& job, size_t cached) {
  const size_t last_mark = job.prompt.marks.empty() ? 0 : job.prompt.marks.back().position;
  for (Job* twin : seated()) {
    // A twin's last token is computed for its reply, which one that only prefills must never begin.
    const TokenSpan prefilled = TokenSpan(twin->prompt.tokens).first(twin->prompt.tokens.size() - 1);
    const size_t common = common_prefix(prefilled, TokenSpan(job.tokens).first(last_mark));
    if (common <= cached + cache::kSlack || common <= twin->position()) continue;
    const cache::Mark fork{common, common == last_mark ? cache::Role::tip : cache::Role::shared};
    const auto after = std::ranges::upper_bound(twin->plan, common, {}, &cache::Mark::position);
    const bool planned = after != twin->plan.begin() && std::prev(after)->position + cache::kSlack >= common;
    if (!planned) twin->plan.insert(after, fork);
    return true;
  }
  return false;
}

void Scheduler::finish(Job& job, Ending ending, std::string detail) {
  const bool complete = ending == Ending::complete && !job.request.prefill_only;
  if (const auto closed = guard([&] { job.close_reply(complete); }); !closed) {
    ending = Ending::failed;
    detail = closed.error().message;
  }
  attempt("keep a reply", [&] { keeper_.finished(job, ending); });
  if (!job.background) {
    const std::lock_guard lock(mutex_);
    open_.erase(open_.find(job.prompt.request.history));
  }
  if (job.slot != nullptr) seating_.release(job);
  const Turn turn = job.turn(ending);
  const Usage& usage = turn.usage;
  if (ending == Ending::complete && job.successor) {
    attempt("prepare the next turn", [&] {
      if (auto next = job.successor(job)) set_back_.push_front(std::move(next));
    });
    if (set_back_.size() > kMostBackgroundJobs) set_back_.pop_back();
  }
  if (!job.background) quiet_ = {};
  if (job.start && !job.background) {
    counts_.stabilized += job.prompt.stabilized_lines > 0 ? 1 : 0;
    ++(usage.cached_tokens > 0 ? counts_.hits : counts_.misses);
    counts_.prompt_tokens += usage.prompt_tokens;
    counts_.cached_tokens += usage.cached_tokens;
  }
  job.log(turn);
  if (ending == Ending::failed) log::warn("uid={} failed: {}", job.stream->uid(), detail);
  for (const std::string& node : context_.left_to_ggml()) {
    if (std::ranges::count(reported_slow_, node) > 0) continue;
    log::warn("Hearth has no kernel for {}, so ggml's runs, which may be much slower", node);
    reported_slow_.push_back(node);
  }

  // A client that has its reply must find the journal and the counts up to date.
  const std::shared_ptr<Stream> stream = job.stream;
  if (!job.background) board_.ended(turn);
  jobs_.remove_if([&](const auto& at) { return at.get() == &job; });
  publish();
  stream->push(Finished{ending, usage, std::move(detail), turn});
}

void Scheduler::publish() {
  const cache::Stats cache = cache_.stats();
  counts_.running = seated().size();
  counts_.waiting = jobs_.size() + set_back_.size() - counts_.running;
  counts_.computed_tokens = context_.tokens_computed();
  counts_.segments = cache.segments;
  counts_.snapshots = cache.snapshots;
  counts_.evictions = cache.evictions;
  counts_.ram_bytes = cache.ram_bytes;
  for (size_t i = 0; i < cache.rejects.size(); ++i)
    counts_.rejects[std::string(cache::kRejectNames[i])] = cache.rejects[i];
  std::vector<Turn> running;
  for (const auto& job : jobs_) {
    if (job->background) continue;
    Turn& turn = running.emplace_back(job->turn());
    if (turn.phase == "prefill") turn.seconds_left = stepper_.pace().seconds(job->position(), job->pending());
  }
  board_.post(counts_, std::move(running));
}

}  // namespace hearth::scheduler
