// One request on its way through the model. Once submitted, it belongs to the model's thread.
#pragma once

#include <deque>

#include "cache/cache.h"
#include "chat/prompt/prompt.h"
#include "engine/context.h"
#include "scheduler/constraint_share.h"
#include "scheduler/draft_tuner.h"
#include "scheduler/drafts.h"
#include "scheduler/generation.h"
#include "scheduler/schedule.h"
#include "shared/manifest.h"

namespace hearth::scheduler {

class Checkpointer;
class ModelRunner;
class Scheduler;
class SlotPool;

// A value that anyone may read, and only `Writer` may change.
template <class Writer, class T>
class WrittenBy {
 public:
  WrittenBy() = default;
  explicit WrittenBy(T value) : value_(std::move(value)) {}

  const T& operator*() const { return value_; }
  const T* operator->() const { return &value_; }

 private:
  friend Writer;
  T& edit() { return value_; }

  T value_{};
};

// What is fixed when a job is made.
struct JobSpec {
  uint64_t uid = 0;
  JobKind kind = JobKind::generate;
  Request request;
  chat::Prompt prompt;
  std::vector<chat::Tool> callable;  // the tools that its reply may call
  size_t max_tokens = 0;
  Stopwatch age;                  // since the request arrived
  shared::ChainsByKey published;  // as Sharing::fetch_journal() found it
};

struct Job {
  struct Status {
    JobState state = JobState::waiting;
    Standing standing;
    std::optional<cache::Hit> hit;  // at its first admission
    std::optional<explain::Explanation> miss;
    bool asked_shared = false;
    size_t fetched = 0;  // the position of the snapshot that the shared tier gave
    double fetch_seconds = 0;
  };

  struct Work {
    bool suspect = false;  // as in JobView
    DraftBudget draft_budget;
    DraftTuner draft_tuner;
    ConstraintShare constraint_share;
    size_t prefilled = 0;
    size_t drafted = 0;
    size_t accepted = 0;
    size_t taken_back = 0;
    double first_token_seconds = 0;
    double prefill_seconds = 0;
    double decode_seconds = 0;
  };

  struct Checkpoints {
    chat::Exchange exchange;
    cache::Lease lease;
    std::deque<Mark> plan;     // the snapshots that its prefill has yet to take
    size_t last = 0;           // the position of its last snapshot
    size_t last_in_reply = 0;  // and of the last lasting one inside its reply
  };

  Job(JobSpec spec, chat::Exchange exchange, chat::ConstrainedSampler sampler, const engine::Vocabulary& vocabulary,
      const chat::Format& format);

  const Tokens& tokens() const { return generation->tokens(); }
  Group group() const { return request.conversation.person.group; }
  Owner owner() const { return {prompt.conversation, prompt.caller.person}; }
  bool running() const { return *slot != nullptr; }
  // These two need a slot. The last token is always pending, since its logits are yet to be computed.
  size_t position() const { return (*slot)->tokens().size(); }
  size_t pending() const { return tokens().size() - position(); }
  // As it stands, or as it has ended.
  explain::RequestReport report(std::optional<Ending> ending = std::nullopt) const;

  const JobKind kind;
  const Request request;
  const chat::Prompt prompt;
  const std::vector<chat::Tool> callable;
  const std::shared_ptr<Stream> stream;
  const UnixTime arrived = unix_now();
  const std::chrono::steady_clock::time_point began = std::chrono::steady_clock::now();
  const Stopwatch age;
  const shared::ChainsByKey published;

  WrittenBy<Scheduler, Status> status;
  WrittenBy<SlotPool, engine::Slot*> slot;
  WrittenBy<ModelRunner, Generation> generation;
  WrittenBy<ModelRunner, Work> work;
  WrittenBy<Checkpointer, Checkpoints> checkpoints;
};

}  // namespace hearth::scheduler
