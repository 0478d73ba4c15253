// Gives jobs the context's slots, each holding as much of its job's tokens as can be had without computing. A slot
// keeps its state after its job has left, as the cache's fastest tier, until the room is needed. For the model's
// thread.
#pragma once

#include "scheduler/infill_states.h"
#include "scheduler/job.h"
#include "scheduler/policy.h"

namespace hearth::scheduler {

class SlotPool {
 public:
  SlotPool(engine::Context& context, cache::Cache& cache, InfillStates& infills, const Policy& policy);

  // Clears idle slots until `tokens` more fit. The running jobs must leave that much room.
  void make_room(size_t tokens);
  // How many of the tokens acquire() would find, if nothing is damaged. Changes nothing.
  size_t cached(TokenSpan tokens, Group group, bool infill);
  size_t cached(const Job& job) { return cached(job.tokens(), job.group(), job.prompt.infill); }
  // Needs a free slot, and room for the cached tokens. The slot is not ready until advance() says so.
  void acquire(Job& job);
  // Loads the job's slot for about this long, and yields the hit once it is ready. With `may_wait`, it spends the time
  // waiting for the disk too.
  std::optional<cache::Hit> advance(Job& job, double seconds, bool may_wait);
  void release(Job& job);
  // Those that were last used by a conversation that is `chosen`.
  void clear_idle(const std::function<bool(const Hash&)>& chosen);
  std::vector<std::pair<TokenSpan, Group>> contents() const;

 private:
  struct Entry {
    engine::Slot* slot;
    Group group = Group::everyone();  // that may use what it holds
    Hash conversation;                // of its last job
    std::optional<PersonId> editor;   // whose infill that was, if it was one
    bool taken = false;
    uint64_t left_at = 0;  // the count of releases when its last job left
  };

  struct Loading {
    Stopwatch age;
    cache::Hit hit;
    std::unique_ptr<cache::Restore> restore;  // null once the slot is ready
  };

  TokenSpan reusable(TokenSpan tokens) const;
  Entry* holding_prefix_of(TokenSpan tokens, size_t at_least, Group group);
  Entry& least_needed();
  // The slot that holds the most of the tokens, and how many.
  std::pair<Entry&, size_t> closest_to(TokenSpan tokens, Group group);
  // As find_slot(), for an infill, which needs no restore.
  void find_infill_slot(Job& job);
  // Gives the job a slot. Returns the restore that it needs, if any, of a snapshot at or before `limit`.
  std::unique_ptr<cache::Restore> find_slot(Job& job, size_t limit);
  static void take(Entry& entry, Job& job);
  void give_back(Job& job);

  engine::Context& context_;
  cache::Cache& cache_;
  InfillStates& infills_;
  const Policy policy_;
  std::vector<Entry> entries_;
  std::unordered_map<const Job*, Loading> loading_;
  uint64_t releases_ = 0;
};

}  // namespace hearth::scheduler
