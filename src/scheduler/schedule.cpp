#include "scheduler/schedule.h"

#include <algorithm>
#include <map>
#include <optional>

namespace hearth::scheduler {
namespace {

using Queue = std::span<const JobView>;
using Indexes = std::vector<size_t>;

// One chunk in this many goes to the oldest prefill.
constexpr size_t kOldestTurn = 4;

template <class Predicate>
Indexes select_jobs(Queue queue, Predicate wanted) {
  Indexes found;
  for (size_t i = 0; i < queue.size(); ++i) {
    if (wanted(queue[i])) found.push_back(i);
  }
  return found;
}

// What running jobs take of the context.
struct Load {
  void add(const JobView& job) {
    ++jobs;
    used += job.computed;
    promised += job.pending();
    if (job.pending() > kShortTokens) {
      ++long_prefills;
    } else {
      promised_to_short += job.pending();
    }
  }

  size_t jobs = 0;
  size_t long_prefills = 0;
  size_t used = 0;      // cells that two slots share are counted for both
  size_t promised = 0;  // tokens that they have yet to compute
  size_t promised_to_short = 0;
};

// The borrowers from index `lender` on are left out.
Load load_of(Queue queue, size_t lender = SIZE_MAX) {
  Load load;
  for (size_t i = 0; i < queue.size(); ++i) {
    if (is_running(queue[i].state) && !(i > lender && queue[i].standing.borrows)) load.add(queue[i]);
  }
  return load;
}

// A job that was preempted must find all its room, or it would only be preempted again.
bool is_short(const JobView& job) { return job.state == JobState::waiting && job.pending() <= kShortTokens; }

bool fits_beside(const Load& load, const JobView& job, const Limits& limits) {
  if (load.jobs == 0) return true;
  const size_t needed = load.used + job.tokens + kReplyHeadroom;
  if (is_short(job)) return needed + load.promised_to_short <= limits.context_tokens;
  // The last slot is kept for a short request, if all the rest are in for a long time.
  const bool may_have_slot = limits.slots - load.jobs > 1 || load.long_prefills < load.jobs;
  return may_have_slot && needed + load.promised <= limits.context_tokens;
}

// The newest borrower gives way first, and after the borrowers the job that is cheapest to bring back.
Preempt choose_victim(Queue queue) {
  const Indexes running = select_jobs(queue, [](const JobView& job) { return is_running(job.state); });
  const auto borrower =
      std::find_if(running.rbegin(), running.rend(), [&](size_t i) { return queue[i].standing.borrows; });
  if (borrower != running.rend()) return {*borrower};
  return {*std::ranges::min_element(running, {}, [&](size_t i) { return queue[i].tokens; })};
}

// The jobs that could be admitted, in the order in which they are considered.
Indexes candidates(Queue queue) {
  std::map<PersonId, Load> loads;
  for (const JobView& job : queue) {
    if (is_running(job.state) && job.person.is_named()) loads[job.person].add(job);
  }
  Indexes jobs = select_jobs(queue, [&](const JobView& job) {
    if (job.state != JobState::waiting && job.state != JobState::preempted) return false;
    // A second long prefill would only slow the first, and hold a slot meanwhile.
    const bool is_second = job.pending() > kShortTokens && loads[job.person].long_prefills > 0;
    return job.kind != JobKind::background && !job.behind_twin && !is_second;
  });
  std::ranges::stable_sort(jobs, {}, [&](size_t i) {
    return queue[i].standing.overtaken >= kMostOvertaken ? 0 : loads[queue[i].person].jobs;
  });
  return jobs;
}

std::optional<Step> choose_admission(Queue queue, const Limits& limits) {
  const Load load = load_of(queue);
  if (load.jobs >= limits.most_running) return std::nullopt;
  Indexes blocked;
  bool past_overdue = false;
  for (const size_t i : candidates(queue)) {
    const JobView& job = queue[i];
    const bool overdue = !past_overdue && job.standing.overtaken >= kMostOvertaken;
    if ((past_overdue && !is_short(job)) || !fits_beside(overdue ? load_of(queue, i) : load, job, limits)) {
      past_overdue = past_overdue || overdue;
      blocked.push_back(i);
      continue;
    }
    // Its cached tokens take their room at once, and borrowers may be in it.
    if (load.used + job.computed >= limits.context_tokens) return choose_victim(queue);
    return Admit{i, past_overdue, blocked};
  }
  return std::nullopt;
}

// The newest goes first, since its conversation is the likeliest to go on.
std::optional<Step> switch_background(Queue queue) {
  const Indexes background = select_jobs(queue, [](const JobView& job) { return job.kind == JobKind::background; });
  const bool alone = background.size() == queue.size();
  for (const size_t i : background) {
    if (is_running(queue[i].state)) return alone ? std::nullopt : std::optional<Step>(Preempt{i});
  }
  if (alone && !background.empty()) return Admit{background.back()};
  return std::nullopt;
}

// The prefill that has this chunk by right, if any: the oldest, or the oldest of the next person.
std::optional<size_t> whose_turn(Queue queue, const Indexes& jobs, size_t chunks_run) {
  Indexes firsts;
  for (const size_t i : jobs) {
    if (std::ranges::none_of(firsts, [&](size_t other) { return queue[other].person == queue[i].person; })) {
      firsts.push_back(i);
    }
  }
  const size_t period = firsts.size() > 1 ? 2 : kOldestTurn;
  if (chunks_run % period != period - 1) return std::nullopt;
  return firsts[chunks_run / period % firsts.size()];
}

bool is_urgent(const JobView& job) { return job.infill && is_running(job.state) && job.pending() <= kShortTokens; }

// When it is `hurried`, only an urgent one is chosen.
std::optional<Prefill> choose_prefill(Queue queue, size_t room, size_t replies, bool hurried, const Pacing& pacing) {
  const Indexes jobs = select_jobs(
      queue, [&](const JobView& job) { return job.state == JobState::prefilling && (!hurried || is_urgent(job)); });
  // Prefill leaves the last of the room to the replies that are under way.
  if (jobs.empty() || room <= replies * kReplyHeadroom) return std::nullopt;
  size_t chosen = *std::ranges::min_element(jobs, {}, [&](size_t i) { return queue[i].pending(); });
  if (const auto turn = whose_turn(queue, jobs, pacing.chunks_run); turn && chosen != *turn) {
    // It leaves the shortest enough room to finish.
    if (room >= queue[chosen].pending() + std::max<size_t>(queue[*turn].image, 1)) {
      room -= queue[chosen].pending();
      chosen = *turn;
    }
  }
  const JobView& job = queue[chosen];
  const bool is_awaited = replies > 0 || (pacing.typing && !is_urgent(job));
  const ChunkUse use = job.kind == JobKind::background ? ChunkUse::background
                       : is_awaited                    ? ChunkUse::beside_replies
                                                       : ChunkUse::alone;
  const size_t chunk = pacing.chunk_tokens[static_cast<size_t>(use)];
  if (job.until_image == 0) return job.image <= room ? std::optional(Prefill{chosen, job.image, use}) : std::nullopt;
  return Prefill{chosen, std::min({job.pending(), job.until_snapshot, job.until_image, chunk, room}), use};
}

std::optional<Decode> choose_decode(Queue queue, Indexes jobs, size_t room) {
  const auto is_overdrawn = [&](size_t i) { return queue[i].overdrawn; };
  if (!std::ranges::all_of(jobs, is_overdrawn)) std::erase_if(jobs, is_overdrawn);
  // After a wrong draft a job has several tokens pending, and libllama runs sequences of unequal length apart anyway.
  const auto apart = std::ranges::find_if(jobs, [&](size_t i) { return queue[i].pending() > 1 || queue[i].suspect; });
  if (apart != jobs.end()) return queue[*apart].pending() <= room ? std::optional(Decode{{*apart}, {0}}) : std::nullopt;
  if (jobs.empty() || jobs.size() > room) return std::nullopt;
  Decode decode{std::move(jobs)};
  for (const size_t i : decode.jobs) {
    decode.most_drafted.push_back(std::min(queue[i].until_snapshot, room - decode.jobs.size()));
  }
  return decode;
}

}  // namespace

Step schedule(std::span<const JobView> queue, const Limits& limits, const Pacing& pacing) {
  if (auto step = switch_background(queue)) return std::move(*step);
  if (auto step = choose_admission(queue, limits)) return std::move(*step);
  const Load load = load_of(queue);
  if (load.jobs == 0) return Idle{};

  const size_t room = limits.context_tokens - load.used;
  const Indexes replies = select_jobs(queue, [](const JobView& job) { return job.state == JobState::decoding; });
  const bool hurried = pacing.hurried_seconds < kMostHurriedSeconds && std::ranges::any_of(queue, is_urgent);
  const auto prefill = choose_prefill(queue, room, replies.size(), hurried, pacing);
  if (prefill && hurried) return *prefill;
  if (auto decode = choose_decode(queue, replies, room); decode && (!prefill || pacing.decode_credit > 0)) {
    return std::move(*decode);
  }
  if (prefill) return *prefill;
  if (std::ranges::count(queue, JobState::restoring, &JobView::state) > 0) return Idle{};
  // The context is full of running jobs.
  return choose_victim(queue);
}

double seconds_in_company(std::span<const double> alone, size_t index, bool beside_replies) {
  double shorter = 0;
  for (size_t i = 1; i < alone.size(); ++i) shorter += i != index && alone[i] <= alone[index] ? alone[i] : 0;
  const double own = alone[index];
  const double seconds =
      index == 0
          ? std::min(own + shorter, own * kOldestTurn)
          : own + shorter + (alone[0] <= own ? alone[0] : std::min(alone[0], (own + shorter) / (kOldestTurn - 1)));
  return beside_replies ? 2 * seconds : seconds;
}

}  // namespace hearth::scheduler
