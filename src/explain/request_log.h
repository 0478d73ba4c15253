// The lines that the log gets when a job ends. Safe from any thread.
#pragma once

#include "explain/reports.h"

namespace hearth::explain {

// One line, and a second that explains a miss.
void log_request(const RequestReport& report);
// For the background prefill of a conversation's next turn, or without a uid, of a conversation that is rewarmed.
void log_preparation(const RequestReport& report);

}  // namespace hearth::explain
