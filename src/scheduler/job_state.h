// The kinds of job, and the states that a job goes through. Plain values.
#pragma once

namespace hearth::scheduler {

enum class JobKind {
  generate,    // computes a prompt, and samples a reply
  prefill,     // computes a prompt up to its last snapshot
  background,  // a prefill that nobody waits for
};

// waiting -> restoring -> prefilling -> decoding. A job that loses its slot is preempted, and goes on from its last
// snapshot when it is admitted again. A job can end in any state, and then leaves the queue.
enum class JobState {
  waiting,
  fetching,    // its state is on its way from the shared tier, and then it waits again
  restoring,   // it has a slot, which is being loaded from the cache
  prefilling,  // it has a slot, and known tokens to compute
  decoding,    // it has a slot, and samples a token in each step
  preempted,
};

constexpr bool is_running(JobState state) { return state >= JobState::restoring && state <= JobState::decoding; }

}  // namespace hearth::scheduler
