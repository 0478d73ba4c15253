#pragma once

#include "cli/doctor/findings.h"
#include "scheduler/service.h"

namespace hearth::cli {

// One short conversation, which may go on with another service after a restart.
class Dialogue {
 public:
  Result<> begin(scheduler::Service& service);
  Result<Finding> follow_up(scheduler::Service& service);
  // Asks one new question after another in the same place, so that the context does not grow.
  Result<Finding> watch_memory(scheduler::Service& service, uint64_t snapshot_bytes);

 private:
  Result<scheduler::Turn> say(scheduler::Service& service, std::string text);

  std::vector<chat::Message> messages_;
  scheduler::Usage last_;
};

}  // namespace hearth::cli
