// The queue's policy: what the model's thread does next. It works on plain data, so it is tested without a model.
// Safe from any thread.
//
//   - Requests are admitted oldest first. One that does not fit yet is overtaken by later ones that do.
//   - Once it has been overtaken kMostOvertaken times it is overdue. Then only short requests overtake it, and the room
//     that they take is borrowed: it does not wait for them, and they are the first to be preempted.
//   - Replies and prefills share the time equally. The shortest prefill goes first, but the oldest gets regular turns.
//   - Named people take turns: whoever has the fewest requests running is admitted first, each has one long prefill at
//     a time, and every other chunk goes to the next of them.
//   - An editor's short infill stops all other prefills, for up to kMostHurriedSeconds at a time. While someone is
//     typing, those take brief chunks, so that the next keystroke finds the model free soon.
//   - A reply whose constraint has taken too much time waits while other replies can run.
//   - Background work runs only while no request is here.
#pragma once

#include <cstdint>
#include <span>
#include <variant>
#include <vector>

#include "base/people.h"
#include "scheduler/job_state.h"

namespace hearth::scheduler {

// Room that a job should find for its reply before it starts beside others.
inline constexpr size_t kReplyHeadroom = 256;
// A request with no more than this to compute is short, and may take room that a long prefill will want later.
inline constexpr size_t kShortTokens = 4096;
inline constexpr size_t kMostOvertaken = 16;
inline constexpr double kMostHurriedSeconds = 2;

// What the queue remembers of a job from one step to the next.
struct Standing {
  size_t overtaken = 0;  // by later requests, since it began to wait
  bool borrows = false;  // it was admitted past an overdue request
};

// What the policy knows of a job.
struct JobView {
  JobKind kind = JobKind::generate;
  JobState state = JobState::waiting;
  Standing standing;
  size_t tokens = 0;                 // its prompt, and its reply so far
  size_t computed = 0;               // of those, the ones in its slot, or else the ones that the cache has
  size_t until_snapshot = SIZE_MAX;  // the longest chunk or draft that does not pass the place of a snapshot
  size_t until_image = SIZE_MAX;     // of a prefill that is under way: the text before its next image
  size_t image = 0;                  // and the cells of that image, which are one step
  bool behind_twin = false;          // a running job is about to compute its prefix
  bool suspect = false;              // it was in a batch that failed, and has not run alone since
  bool overdrawn = false;            // its constraint has taken more than its share of the time
  bool infill = false;               // an editor waits for it
  PersonId person = PersonId::anyone();

  size_t pending() const { return tokens - computed; }
};

struct Limits {
  size_t context_tokens = 0;  // for all running jobs together
  size_t slots = 1;
  size_t most_running = 1;  // at most `slots`
};

// Whom a chunk of prefill keeps waiting, which decides how long it may take.
enum class ChunkUse { alone, beside_replies, background };

// What the runner has measured.
struct Pacing {
  size_t chunk_tokens[3] = {};  // by ChunkUse
  size_t chunks_run = 0;
  double decode_credit = 0;    // seconds that replies may run before the next chunk of prefill
  double hurried_seconds = 0;  // that infills have run since the last chunk of any other prefill
  bool typing = false;         // an infill has run lately
};

// The steps name jobs by their index in the queue.
struct Idle {};
struct Admit {
  size_t job;
  bool borrows = false;
  std::vector<size_t> overtakes;
};
struct Preempt {
  size_t job;
};
struct Prefill {
  size_t job;
  size_t tokens;
  ChunkUse use;
};
struct Decode {
  std::vector<size_t> jobs;
  std::vector<size_t> most_drafted;  // for each. A job with a draft runs in place of the batch.
};
using Step = std::variant<Idle, Admit, Preempt, Prefill, Decode>;

// `queue` is oldest first. The step never takes the running jobs beyond the context.
Step schedule(std::span<const JobView> queue, const Limits& limits, const Pacing& pacing);

// When a prefill will end under this policy. `alone` has the seconds that each running one would take alone, oldest
// first.
double seconds_in_company(std::span<const double> alone, size_t index, bool beside_replies);

}  // namespace hearth::scheduler
