// Waits for a model on a thread of its own, so that the request's thread can tell its client that the server is alive.
// For the request's thread.
#pragma once

#include <future>

#include "api/pending_response.h"
#include "service/fleet.h"

namespace hearth::api {

class ModelWait {
 public:
  using Outcome = Result<service::Lease, Refusal>;
  // Gives up once the model is no longer `wanted`, though a load that has begun runs to its end.
  using Obtain = std::function<Outcome(const std::function<bool()>& wanted)>;

  enum class Event { ended, sign_due, given_up };

  // The ticket lets the request be cancelled, and counts it among the open ones.
  ModelWait(const Obtain& obtain, PendingResponse::Terms terms, std::unique_ptr<OpenRequests::Ticket> ticket);
  // Waits for a load that has begun.
  ~ModelWait() { abandoned_ = true; }

  // The request is given up once its client has gone, its time is over, or it has been cancelled. After that, or
  // after the end, it returns the same at once.
  Event next();
  // After it has ended.
  Outcome take() { return outcome_.get(); }

 private:
  const PendingResponse::Terms terms_;
  std::unique_ptr<OpenRequests::Ticket> ticket_;  // until the wait is over
  std::atomic<bool> abandoned_ = false;
  std::future<Outcome> outcome_;  // last, since its thread uses the rest
};

}  // namespace hearth::api
