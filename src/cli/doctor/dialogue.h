// One short conversation, which may go on with another service after a restart. For the main thread.
#pragma once

#include "cli/doctor/findings.h"
#include "service/service.h"

namespace hearth::cli {

class Dialogue {
 public:
  Result<> begin(service::Service& service);
  Result<Finding> follow_up(service::Service& service);
  // Asks one new question after another in the same place, so that the context does not grow.
  Result<Finding> watch_memory(service::Service& service, uint64_t snapshot_bytes);

 private:
  Result<explain::RequestReport> say(service::Service& service, std::string text);

  std::vector<chat::Message> messages_;
  explain::Usage last_;
};

}  // namespace hearth::cli
