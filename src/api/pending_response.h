// Carries one request's events to its client. When it goes, for whatever reason, the work stops. For the request's
// thread.
#pragma once

#include "api/dialects/dialect.h"
#include "api/http/listener.h"
#include "api/open_requests.h"
#include "base/clock.h"
#include "scheduler/stream.h"

namespace hearth::api {

class PendingResponse {
 public:
  struct Terms {
    bool out_of_time() const { return timeout_seconds > 0 && age.seconds() >= timeout_seconds; }
    bool is_wanted() const { return connected() && !out_of_time(); }
    HttpError timeout() const;

    std::function<bool()> connected;
    double keep_alive_seconds = 0;
    double timeout_seconds = 0;  // zero: none
    Stopwatch age;
    bool excerpts = true;         // false for a client that may not see what others have sent
    std::shared_ptr<void> model;  // keeps it loaded
    size_t early_signs = 0;  // of life, that went out while the model loaded. The stream's opening went before them.
  };

  PendingResponse(std::unique_ptr<Responder> responder, std::unique_ptr<OpenRequests::Ticket> ticket, Terms terms)
      : responder_(std::move(responder)), ticket_(std::move(ticket)), terms_(std::move(terms)) {}
  PendingResponse(const PendingResponse&) = delete;
  PendingResponse& operator=(const PendingResponse&) = delete;
  ~PendingResponse() { cancel(); }

  // One for each choice, before all else.
  void add(std::shared_ptr<scheduler::Stream> stream) { streams_.push_back(std::move(stream)); }

  // These return whether the whole reply was delivered.
  bool stream(const Write& write);
  // For a reply that is not streamed. It waits one keep-alive interval, so that most replies get a true status.
  bool finishes_soon();
  // Then this sends spaces, which JSON allows before a value, until the body is ready.
  bool pad_until_whole(const Write& write);

  // Once the reply has ended.
  int status() const { return *status_; }
  std::string whole();

 private:
  // Returns once there is something to write, an interval has passed, or the client has gone (then nothing).
  std::optional<std::string> next(bool streamed);
  void cancel();
  // Makes a stream's last event the one that this client is to see. One choice that breaks off ends them all.
  void conclude(scheduler::Finished& finished);

  std::vector<std::shared_ptr<scheduler::Stream>> streams_;
  size_t ended_ = 0;
  std::unique_ptr<Responder> responder_;
  std::unique_ptr<OpenRequests::Ticket> ticket_;  // until the last event
  const Terms terms_;
  std::optional<int> status_;
};

}  // namespace hearth::api
