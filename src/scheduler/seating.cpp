#include "scheduler/seating.h"

#include "base/check.h"

namespace hearth::scheduler {

Seating::Seating(engine::Context& context, cache::Cache& cache, bool reuse)
    : context_(context), cache_(cache), reuse_(reuse) {
  for (engine::Slot& slot : context.slots()) seats_.push_back({&slot});
}

size_t Seating::free_slots() const { return std::ranges::count(seats_, false, &Seat::taken); }

size_t Seating::room() const {
  size_t used = 0;
  for (const Seat& seat : seats_) used += seat.taken ? seat.slot->tokens().size() : 0;
  return context_.capacity() - used;
}

void Seating::make_room(size_t tokens) {
  while (true) {
    size_t used = 0;
    Seat* oldest = nullptr;
    for (Seat& seat : seats_) {
      used += seat.slot->tokens().size();
      if (seat.taken || seat.slot->tokens().empty()) continue;
      if (oldest == nullptr || seat.left_at < oldest->left_at) oldest = &seat;
    }
    if (used + tokens <= context_.capacity()) return;
    HEARTH_CHECK(oldest != nullptr);
    oldest->slot->clear();
  }
}

// The last token is always computed, for its logits.
TokenSpan Seating::reusable(TokenSpan tokens) const { return tokens.first(reuse_ ? tokens.size() - 1 : 0); }

size_t Seating::cached(TokenSpan tokens) {
  const size_t position = cache_.match(reusable(tokens)).position;
  const Seat* resident = holding_prefix_of(reusable(tokens), position);
  return resident != nullptr ? resident->slot->tokens().size() : position;
}

Start Seating::seat(Job& job) {
  const Stopwatch watch;
  Start start;
  const TokenSpan wanted = reusable(job.tokens);
  for (size_t limit = wanted.size(); job.slot == nullptr;) {
    const size_t position = cache_.match(wanted.first(limit)).position;
    if (Seat* resident = holding_prefix_of(wanted, position)) {
      take(*resident, job);
    } else if (position == 0) {
      take(least_needed(), job);
      job.slot->clear();
    } else if (const auto tier = restore(wanted.first(position), job)) {
      start.tier = *tier;
    } else {
      start.reject = start.reject.value_or(tier.error().reason);
      limit = tier.error().good;
    }
  }
  start.cached = job.position();
  start.seconds = watch.seconds();
  return start;
}

Seating::Seat* Seating::holding_prefix_of(TokenSpan tokens, size_t at_least) {
  Seat* best = nullptr;
  for (Seat& seat : seats_) {
    const Tokens& held = seat.slot->tokens();
    if (seat.taken || held.empty() || held.size() < at_least || common_prefix(held, tokens) < held.size()) continue;
    best = &seat;
    at_least = held.size();
  }
  return best;
}

// An empty slot, or else the one with the least to read back, allowing for how long it has stood idle.
Seating::Seat& Seating::least_needed() {
  const auto need = [&](const Seat& seat) {
    return std::pair(seat.taken, seat.slot->tokens().size() / (1.0 + departures_ - seat.left_at));
  };
  Seat& seat = *std::ranges::min_element(seats_, {}, need);
  HEARTH_CHECK(!seat.taken);
  return seat;
}

Result<cache::Tier, cache::Miss> Seating::restore(TokenSpan tokens, Job& job) {
  const auto shared = [&](const Seat& seat) { return common_prefix(seat.slot->tokens(), tokens); };
  Seat& source = *std::ranges::max_element(seats_, {}, shared);
  size_t resident = shared(source);
  // Wind a slot back when most of it is wanted. A side request must not cost a long conversation its place.
  Seat& seat = !source.taken && resident * 2 >= source.slot->tokens().size() && resident > 0 ? source : least_needed();
  take(seat, job);
  if (!seat.slot->begin_restore(tokens, *source.slot, resident)) {
    resident = 0;
    HEARTH_CHECK(seat.slot->begin_restore(tokens, *seat.slot, 0));
  }
  make_room(tokens.size());
  auto tier = cache_.restore(tokens, resident, *seat.slot);
  if (!tier) {
    seat.slot->clear();
    release(job);
  }
  return tier;
}

void Seating::take(Seat& seat, Job& job) {
  seat.taken = true;
  job.slot = seat.slot;
}

void Seating::release(Job& job) {
  Seat& seat = *std::ranges::find(seats_, job.slot, &Seat::slot);
  seat.taken = false;
  seat.left_at = ++departures_;
  job.slot = nullptr;
  job.undone = 0;
}

void Seating::clear_idle() {
  for (const Seat& seat : seats_) {
    if (!seat.taken) seat.slot->clear();
  }
}

}  // namespace hearth::scheduler
