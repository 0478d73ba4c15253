#include "api/open_requests.h"

namespace hearth::api {

OpenRequests::Ticket::~Ticket() {
  const std::lock_guard lock(all_.mutex_);
  all_.tickets_.remove(this);
}

std::unique_ptr<OpenRequests::Ticket> OpenRequests::admit(std::string response_id) {
  // Made first, since one that is turned away takes the lock as it goes.
  auto ticket = std::make_unique<Ticket>(*this, std::move(response_id));
  const std::lock_guard lock(mutex_);
  if (tickets_.size() >= most_) return nullptr;
  tickets_.push_back(ticket.get());
  return ticket;
}

bool OpenRequests::cancel(std::string_view name) {
  const std::lock_guard lock(mutex_);
  for (Ticket* ticket : tickets_) {
    if (name == ticket->response_id_ || (ticket->uid_ != 0 && name == std::to_string(ticket->uid_))) {
      ticket->cancelled_ = true;
      return true;
    }
  }
  return false;
}

}  // namespace hearth::api
