// Works through the journal's rewarms for one model: the conversations that lost their state to another's deletion. For
// the model's thread.
#pragma once

#include "service/job_factory.h"

namespace hearth::service {

class Rewarmer {
 public:
  // What it is given must outlive it.
  Rewarmer(cache::Cache& cache, chat::Journal& journal, const JobFactory& jobs)
      : cache_(cache), journal_(journal), jobs_(jobs) {}

  // Strikes off those that are done, and gives the job for the next. Null if there is none.
  std::unique_ptr<scheduler::Job> next();

 private:
  cache::Cache& cache_;
  chat::Journal& journal_;
  const JobFactory& jobs_;
  std::map<std::shared_ptr<const chat::Rewarm>, int> tries_;
};

}  // namespace hearth::service
