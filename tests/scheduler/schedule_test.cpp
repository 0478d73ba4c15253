// The queue's policy against a simulated runner, with no model.
#include "scheduler/schedule.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <random>

#include "scheduler/constraint_share.h"

namespace hearth::scheduler {
namespace {

struct Simulated {
  size_t id = 0;
  size_t reply = 0;  // tokens left to sample
  size_t saved = 0;  // where it goes on from when it is admitted
  JobView view;
};

// Does what each step says, as the Scheduler would, and checks what must hold at every step.
class Simulation {
 public:
  Simulation(const Limits& limits, unsigned seed) : limits(limits), random(seed) {}

  size_t below(size_t bound) { return random() % bound; }

  size_t add(size_t prompt, size_t cached, size_t reply, JobKind kind = JobKind::generate) {
    reply = std::min(reply, limits.context_tokens - prompt);
    jobs.push_back({++added, reply, cached, {.kind = kind, .tokens = prompt, .computed = cached}});
    return added;
  }

  const Simulated* find(size_t id) const {
    const auto found = std::ranges::find(jobs, id, &Simulated::id);
    return found == jobs.end() ? nullptr : &*found;
  }

  size_t count(const std::function<bool(const JobView&)>& wanted) const {
    return std::ranges::count_if(jobs, wanted, &Simulated::view);
  }

  void step() {
    std::vector<JobView> views(jobs.size());
    std::ranges::transform(jobs, views.begin(), &Simulated::view);
    const Step next = schedule(views, limits, pacing);
    const bool runs_batch = std::holds_alternative<Prefill>(next) || std::holds_alternative<Decode>(next);
    if (runs_batch) {
      EXPECT_FALSE(holds_short_request_that_fits());
      const auto background = [](const JobView& job) { return job.kind == JobKind::background; };
      const bool background_runs =
          count([&](const JobView& job) { return background(job) && is_running(job.state); }) > 0;
      EXPECT_TRUE(!background_runs || count(background) == jobs.size());
    }
    std::visit([this](const auto& chosen) { run(chosen); }, next);
    EXPECT_LE(used(), limits.context_tokens);
    EXPECT_LE(count([](const JobView& job) { return is_running(job.state); }), limits.most_running);
    std::erase_if(jobs, [](const Simulated& job) { return job.reply == 0; });
  }

  const Limits limits;
  std::vector<Simulated> jobs;
  size_t preemptions = 0;
  bool keeps_state = true;  // false: the cache has no room for a job that is preempted

 private:
  size_t used() const {
    size_t sum = 0;
    for (const Simulated& job : jobs) sum += is_running(job.view.state) ? job.view.computed : 0;
    return sum;
  }

  // It fits if a slot is free, and the context has room for it, its reply and the other short requests.
  bool holds_short_request_that_fits() const {
    size_t taken = used();
    for (const Simulated& job : jobs) {
      if (is_running(job.view.state) && job.view.pending() <= kShortTokens) taken += job.view.pending();
    }
    const auto fits = [&](const JobView& job) {
      return job.state == JobState::waiting && job.kind != JobKind::background && job.pending() <= kShortTokens &&
             taken + job.tokens + kReplyHeadroom <= limits.context_tokens;
    };
    return count([](const JobView& job) { return is_running(job.state); }) < limits.most_running && count(fits) > 0;
  }

  void run(Idle /*idle*/) { EXPECT_TRUE(jobs.empty()); }

  void run(const Admit& admission) {
    for (const size_t older : admission.overtakes) ++jobs[older].view.standing.overtaken;
    Simulated& job = jobs[admission.job];
    EXPECT_FALSE(is_running(job.view.state));
    job.view.standing = {.borrows = admission.borrows};
    job.view.state = JobState::prefilling;
  }

  void run(const Preempt& preemption) {
    JobView& job = jobs[preemption.job].view;
    EXPECT_TRUE(is_running(job.state));
    job.state = JobState::preempted;
    if (!keeps_state) job.computed = jobs[preemption.job].saved;
    ++preemptions;
  }

  void run(const Prefill& prefill) {
    Simulated& job = jobs[prefill.job];
    EXPECT_EQ(job.view.state, JobState::prefilling);
    EXPECT_TRUE(prefill.tokens > 0 && prefill.tokens <= job.view.pending());
    job.view.computed += prefill.tokens;
    ++pacing.chunks_run;
    pacing.decode_credit = 4;
    if (job.view.pending() == 0) sample(job);
  }

  void run(const Decode& decode) {
    ASSERT_EQ(decode.most_drafted.size(), decode.jobs.size());
    size_t tokens = std::ranges::max(decode.most_drafted);
    for (const size_t index : decode.jobs) tokens += jobs[index].view.pending();
    EXPECT_LE(used() + tokens, limits.context_tokens);
    for (const size_t index : decode.jobs) {
      Simulated& job = jobs[index];
      EXPECT_EQ(job.view.state, JobState::decoding);
      // A wrong draft takes back the step's own token too.
      if (decode.jobs.size() > 1 || decode.most_drafted[0] == 0 || below(8) != 0) job.view.computed = job.view.tokens;
      sample(job);
    }
    --pacing.decode_credit;
  }

  static void sample(Simulated& job) {
    job.reply = job.view.kind == JobKind::generate ? job.reply - 1 : 0;
    ++job.view.tokens;
    job.view.state = JobState::decoding;
  }

  std::mt19937 random;
  Pacing pacing{{512, 32, 8}};
  size_t added = 0;
};

// Later requests keep coming for as long as any of the first ones is here, so the test ends only if none starves.
TEST(Schedule, NothingStarvesAndTheContextIsNeverOvercommitted) {
  size_t preemptions = 0;
  for (unsigned seed = 0; seed < 150 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const size_t most_running = 1 + seed % 5;
    Simulation queue({size_t{4096} << (seed % 4), most_running + seed / 5 % 2, most_running}, seed);
    queue.keeps_state = seed % 3 != 0;
    const auto add = [&](size_t longest_prompt, size_t longest_reply) {
      const size_t prompt = 1 + queue.below(std::min(longest_prompt, queue.limits.context_tokens - 1));
      const JobKind kind = queue.below(8) == 0 ? JobKind::prefill : JobKind::generate;
      return queue.add(prompt, queue.below(2) * queue.below(prompt), 1 + queue.below(longest_reply), kind);
    };
    size_t last_watched = queue.add(500, 0, 1, JobKind::background);
    queue.step();
    for (int i = 0; i < 5; ++i) last_watched = add(SIZE_MAX, 1500);
    const auto watched = [&](const Simulated& job) {
      return job.id <= last_watched && job.view.kind != JobKind::background;
    };
    const size_t longest_later_prompt = seed % 7 == 0 ? SIZE_MAX : 100 << (seed % 7);
    size_t steps = 0;
    for (; std::ranges::any_of(queue.jobs, watched) && steps < 300'000 && !HasFailure(); ++steps) {
      if (queue.jobs.size() < 14) add(longest_later_prompt, seed % 2 == 0 ? 1 : 100);
      queue.step();
    }
    ASSERT_LT(steps, 300'000U) << "a request starves";
    for (steps = 0; !queue.jobs.empty() && steps < 300'000 && !HasFailure(); ++steps) queue.step();
    ASSERT_TRUE(queue.jobs.empty()) << "the queue does not drain";
    preemptions += queue.preemptions;
  }
  EXPECT_GT(preemptions, 100U);
}

TEST(Schedule, AReplyWithASlowConstraintWaitsOnlyWhileOthersCanRun) {
  const auto batch = [](bool first, bool second) {
    JobView reply{.state = JobState::decoding, .tokens = 10, .computed = 9};
    std::vector<JobView> queue(2, reply);
    queue[0].overdrawn = first;
    queue[1].overdrawn = second;
    return std::get<Decode>(schedule(queue, {4096, 4, 4}, {})).jobs;
  };
  EXPECT_EQ(batch(true, false), std::vector<size_t>{1});
  EXPECT_EQ(batch(true, true), batch(false, false));
  EXPECT_EQ(batch(false, false).size(), 2U);

  ConstraintShare share;
  share.settle(0.105, 0);
  int steps = 0;
  for (; share.overdrawn(); ++steps) share.settle(0, 0.01);
  EXPECT_EQ(steps, 10);
}

TEST(Schedule, EveryTitleOvertakesARequestThatWaitsForRoom) {
  Simulation queue({16384, 4, 4}, 1);
  const size_t running = queue.add(9000, 8990, 3000);
  const size_t waiting = queue.add(9000, 0, 10);
  for (size_t i = 0; i < 3 * kMostOvertaken; ++i) {
    const size_t title = queue.add(100, 0, 10);
    for (int steps = 0; steps < 40; ++steps) queue.step();
    ASSERT_EQ(queue.find(title), nullptr) << "title " << i + 1;
  }
  ASSERT_NE(queue.find(running), nullptr);
  EXPECT_EQ(queue.find(waiting)->view.state, JobState::waiting);
}

TEST(Schedule, AnOverdueRequestDoesNotWaitForThoseThatBorrowedItsRoom) {
  Simulation queue({16384, 4, 4}, 1);
  const size_t first = queue.add(9000, 8990, 200);
  const size_t overdue = queue.add(14000, 13990, 10);
  queue.jobs.back().view.standing.overtaken = kMostOvertaken;
  const size_t borrower = queue.add(3000, 2990, 4000);
  while (queue.find(first) != nullptr && !HasFailure()) queue.step();
  EXPECT_EQ(queue.find(borrower)->view.state, JobState::decoding);
  for (int steps = 0; steps < 15; ++steps) queue.step();
  EXPECT_EQ(queue.find(overdue), nullptr);
  EXPECT_EQ(queue.preemptions, 1U);
}

TEST(Schedule, OnePersonsPrefillsCannotStarveAnothers) {
  Simulation sim({1'000'000, 4, 4}, 1);
  const auto add = [&](uint64_t person, size_t tokens) {
    const size_t id = sim.add(tokens, 0, 1);
    sim.jobs.back().view.person = PersonId::named(std::to_string(person));
    return id;
  };
  const size_t first = add(1, 200'000);
  for (int more = 0; more < 20; ++more) add(1, more % 2 == 0 ? 200'000 : 4000);
  for (int step = 0; step < 5; ++step) sim.step();
  const size_t other = add(2, 20'000);
  while (sim.find(other) != nullptr) sim.step();
  ASSERT_NE(sim.find(first), nullptr);
  EXPECT_LT(sim.find(first)->view.computed, 50'000U);
}

TEST(Schedule, RepliesGoOnBesideARestoreAndAFetchAndNeitherIsPreempted) {
  std::vector<JobView> queue = {{.state = JobState::restoring, .tokens = 900, .computed = 800},
                                {.state = JobState::fetching, .tokens = 100}};
  EXPECT_TRUE(std::holds_alternative<Idle>(schedule(queue, {4096, 4, 4}, {{64, 64, 64}})));
  queue.push_back({.state = JobState::decoding, .tokens = 11, .computed = 10});
  EXPECT_EQ(std::get<Decode>(schedule(queue, {4096, 4, 4}, {{64, 64, 64}})).jobs, std::vector<size_t>{2});
}

TEST(Schedule, AnInfillStopsOtherPrefillsButOnlyForAWhile) {
  const Limits limits{100'000, 4, 4};
  std::vector<JobView> queue = {{.state = JobState::prefilling, .tokens = 50'000},
                                {.state = JobState::prefilling, .tokens = 900, .infill = true}};
  // It is the oldest prefill's turn.
  Pacing pacing{.chunk_tokens = {512, 32, 8}, .chunks_run = 3, .typing = true};
  const auto prefill = [&] {
    const auto step = std::get<Prefill>(schedule(queue, limits, pacing));
    return std::pair(step.job, step.tokens);
  };
  EXPECT_EQ(prefill(), std::pair(size_t{1}, size_t{512}));
  queue[1] = {.state = JobState::decoding, .tokens = 901, .computed = 900, .infill = true};
  EXPECT_TRUE(std::holds_alternative<Decode>(schedule(queue, limits, pacing)));
  pacing.hurried_seconds = kMostHurriedSeconds;
  EXPECT_EQ(prefill(), std::pair(size_t{0}, size_t{32}));

  queue.pop_back();
  EXPECT_EQ(prefill().second, 32);
  pacing.typing = false;
  EXPECT_EQ(prefill().second, 512);
}

TEST(Schedule, TheTimeLeftOfAPrefillCountsThoseThatGoFirst) {
  const std::vector<double> tokens = {60'000, 9000, 30'000};
  Simulation sim({1'000'000, 4, 4}, 1);
  for (const double count : tokens) sim.add(static_cast<size_t>(count), 0, 1);
  for (const size_t index : {1, 2, 0}) {
    while (sim.find(index + 1) != nullptr) sim.step();
    double computed = 99'000;
    for (const Simulated& job : sim.jobs) computed -= static_cast<double>(job.view.pending());
    EXPECT_NEAR(seconds_in_company(tokens, index, false), computed, computed / 10);
  }
}

}  // namespace
}  // namespace hearth::scheduler
