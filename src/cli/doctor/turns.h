// Runs one request to its end, for the doctor's conversations. Safe from any thread.
#pragma once

#include "service/service.h"

namespace hearth::cli {

struct TurnResult {
  chat::Message reply;
  scheduler::Finished finished;
};

// Fails if the request is refused, or breaks off.
Result<TurnResult> run_turn(service::Service& service, scheduler::Request request);

}  // namespace hearth::cli
