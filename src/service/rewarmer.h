// Finds what one model should compute again while it is idle: the conversations that lost their state to another's
// deletion, and the tools and system texts of agents that the cache no longer has. For the model's thread.
#pragma once

#include "service/job_factory.h"

namespace hearth::service {

class Rewarmer {
 public:
  // What it is given must outlive it. Without a prompter, it leaves openings alone.
  Rewarmer(cache::Cache& cache, chat::Journal& journal, const JobFactory& jobs, const chat::Prompter* prompter)
      : cache_(cache), journal_(journal), jobs_(jobs), prompter_(prompter) {}

  // Strikes off those that are done, and gives the job for the next. Null if there is none.
  std::unique_ptr<scheduler::Job> next();

 private:
  std::unique_ptr<scheduler::Job> next_opening();

  cache::Cache& cache_;
  chat::Journal& journal_;
  const JobFactory& jobs_;
  const chat::Prompter* prompter_;
  std::map<std::shared_ptr<const chat::Rewarm>, int> tries_;
  std::unordered_map<Hash, UnixTime> openings_tried_;  // by the hash of their group and tokens
  std::optional<uint64_t> checked_at_;                 // the journal's size when no opening was last found lacking
};

}  // namespace hearth::service
