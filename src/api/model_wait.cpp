#include "api/model_wait.h"

namespace hearth::api {

ModelWait::ModelWait(const Obtain& obtain, PendingResponse::Terms terms, std::unique_ptr<OpenRequests::Ticket> ticket)
    : terms_(std::move(terms)),
      ticket_(std::move(ticket)),
      outcome_(std::async(std::launch::async, obtain, [this] { return !abandoned_; })) {}

ModelWait::Event ModelWait::next() {
  for (const Stopwatch quiet; ticket_ && quiet.seconds() < terms_.keep_alive_seconds;) {
    const bool ended = outcome_.wait_for(std::chrono::milliseconds(10)) == std::future_status::ready;
    abandoned_ = ticket_->cancelled() || !terms_.is_wanted();
    if (ended || abandoned_) ticket_.reset();
  }
  return ticket_ ? Event::sign_due : abandoned_ ? Event::given_up : Event::ended;
}

}  // namespace hearth::api
