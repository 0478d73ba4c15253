#include "api/pending_response.h"

#include <nlohmann/json.hpp>

namespace hearth::api {
namespace {

using scheduler::Ending;

// How soon a disconnect is seen while there is nothing to write.
constexpr auto kPoll = std::chrono::milliseconds(10);

}  // namespace

HttpError PendingResponse::Terms::timeout() const {
  return {504, fmt::format("the request took longer than {} s (--timeout)", timeout_seconds)};
}

void PendingResponse::cancel() {
  for (const auto& stream : streams_) stream->cancel();
}

void PendingResponse::conclude(scheduler::Finished& finished) {
  int status = finished.ending == Ending::failed ? 500 : finished.ending == Ending::cancelled ? 503 : 200;
  if (finished.ending == Ending::cancelled && ticket_->cancelled()) {
    // Clients send a request again after an error. A reply that was cut short is one that they keep.
    finished.ending = Ending::length;
    status = 200;
  } else if (finished.ending == Ending::cancelled && terms_.out_of_time()) {
    finished.ending = Ending::failed;
    finished.detail = terms_.timeout().message;
    status = terms_.timeout().status;
  }
  if (auto& miss = finished.report.miss; miss && !terms_.excerpts) miss->hide_excerpts();
  if (++ended_ < streams_.size() && status == 200) return;
  status_ = status;
  // Before the client hears of the end, so that its next request finds room.
  ticket_.reset();
}

std::optional<std::string> PendingResponse::next(bool streamed) {
  std::string out;
  for (const Stopwatch quiet; out.empty() && !status_ && quiet.seconds() < terms_.keep_alive_seconds;) {
    if (!terms_.connected()) return std::nullopt;
    if (ticket_->cancelled() || terms_.out_of_time()) cancel();
    for (size_t choice = 0; choice < streams_.size() && !status_; ++choice) {
      for (scheduler::Event& event : streams_[choice]->take(choice == 0 ? kPoll : std::chrono::milliseconds(0))) {
        if (auto* finished = std::get_if<scheduler::Finished>(&event)) conclude(*finished);
        const std::string frames = responder_->on_event(event, choice);
        if (streamed) out += frames;
      }
    }
  }
  return out;
}

bool PendingResponse::stream(const Write& write) {
  const std::string opening = responder_->open(streams_[0]->prompt_tokens());
  if (terms_.early_signs == 0 && !write(opening)) return false;
  // Another responder wrote those. This one must go on from the same place.
  for (size_t sign = 0; sign < terms_.early_signs; ++sign) responder_->keep_alive();
  while (!status_) {
    const auto frames = next(true);
    if (!frames || !write(frames->empty() ? responder_->keep_alive() : *frames)) return false;
  }
  return true;
}

bool PendingResponse::finishes_soon() {
  responder_->open(streams_[0]->prompt_tokens());
  return next(false) && status_;
}

bool PendingResponse::pad_until_whole(const Write& write) {
  while (!status_) {
    if (!write(" ") || !next(false)) return false;
  }
  // The status has gone out, so a broken connection is the only failure that every client would notice.
  return write(whole()) && status_ == 200;
}

std::string PendingResponse::whole() { return dump(responder_->whole()); }

}  // namespace hearth::api
