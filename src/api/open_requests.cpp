#include "api/open_requests.h"

#include <algorithm>

namespace hearth::api {

OpenRequests::Ticket::~Ticket() {
  const std::lock_guard lock(all_.mutex_);
  all_.tickets_.remove(this);
}

std::unique_ptr<OpenRequests::Ticket> OpenRequests::admit(std::string response_id, std::string person) {
  // Made first, since one that is turned away takes the lock as it goes.
  auto ticket = std::make_unique<Ticket>(*this, std::move(response_id), std::move(person));
  const std::lock_guard lock(mutex_);
  const size_t own = ticket->person_.empty() ? 0 : std::ranges::count(tickets_, ticket->person_, &Ticket::person_);
  if (tickets_.size() >= most_ || 2 * own >= most_) return nullptr;
  tickets_.push_back(ticket.get());
  return ticket;
}

bool OpenRequests::empty() const {
  const std::lock_guard lock(mutex_);
  return tickets_.empty();
}

bool OpenRequests::cancel(std::string_view name, std::string_view person) {
  const std::lock_guard lock(mutex_);
  for (Ticket* ticket : tickets_) {
    if (!person.empty() && ticket->person_ != person) continue;
    if (name == ticket->response_id_ || (ticket->uid_ != 0 && name == std::to_string(ticket->uid_))) {
      ticket->cancelled_ = true;
      return true;
    }
  }
  return false;
}

}  // namespace hearth::api
