// One model's use of the shared tier: what a job fetches, what it publishes, and under which keys. For the model's
// thread, but where it says otherwise.
#pragma once

#include "chat/journal/journal.h"
#include "scheduler/job.h"
#include "shared/tier.h"

namespace hearth::scheduler {

class Sharing {
 public:
  // What it is given must outlive it.
  Sharing(shared::Tier& tier, cache::Cache& cache, chat::Journal& journal)
      : tier_(tier), cache_(cache), journal_(journal) {}

  // For any thread. If the journal does not know the prompt's last reply, this adds what other replicas have published
  // of its conversation, and calls `prepare_again`, which replaces `prompt`. Returns the state that those manifests
  // name, so that begin_fetch() need not download them again.
  shared::ChainsByKey fetch_journal(const chat::Prompt& prompt, Group group,
                                    const std::function<bool()>& prepare_again) const;

  // Starts to fetch a job's state, on a thread of its own. False if the tier could have nothing beyond `cached`.
  bool begin_fetch(const Job& job, size_t cached, std::optional<double> token_seconds);
  // Once its fetch has ended: the position that it reached, or zero.
  std::optional<size_t> fetched(const Job& job);
  // The job no longer needs what was fetched for it.
  void forget(const Job& job);
  // The job has ended, and its snapshots have been taken.
  void publish(const Job& job, Ending ending);
  // Waits for the threads of the fetches.
  void stop();

 private:
  struct Fetch {
    const Job* job = nullptr;  // null once it is forgotten
    std::atomic<bool> wanted = true;
    std::optional<shared::Fetched> outcome;
    std::future<shared::Fetched> running;
  };

  Hash key_of_turn(const chat::Prompt& prompt, Group group, const Hash& key) const;
  std::vector<shared::FetchRequest::Place> shared_prefixes(const Job& job) const;

  shared::Tier& tier_;
  cache::Cache& cache_;
  chat::Journal& journal_;
  std::list<Fetch> fetches_;
};

}  // namespace hearth::scheduler
