#include "scheduler/slot_pool.h"

#include "base/check.h"

namespace hearth::scheduler {

SlotPool::SlotPool(engine::Context& context, cache::Cache& cache, bool reuse)
    : context_(context), cache_(cache), reuse_(reuse) {
  for (engine::Slot& slot : context.slots()) entries_.push_back({&slot});
}

void SlotPool::make_room(size_t tokens) {
  while (true) {
    size_t used = 0;
    Entry* oldest = nullptr;
    for (Entry& entry : entries_) {
      used += entry.slot->tokens().size();
      if (entry.taken || entry.slot->tokens().empty()) continue;
      if (oldest == nullptr || entry.left_at < oldest->left_at) oldest = &entry;
    }
    if (used + tokens <= context_.capacity()) return;
    HEARTH_CHECK(oldest != nullptr);
    oldest->slot->clear();
  }
}

// The last token is always computed, for its logits.
TokenSpan SlotPool::reusable(TokenSpan tokens) const { return tokens.first(reuse_ ? tokens.size() - 1 : 0); }

size_t SlotPool::cached(TokenSpan tokens) {
  const size_t position = cache_.match(reusable(tokens)).position;
  const Entry* resident = holding_prefix_of(reusable(tokens), position);
  return resident != nullptr ? resident->slot->tokens().size() : position;
}

cache::Hit SlotPool::acquire(Job& job) {
  const Stopwatch watch;
  cache::Hit hit;
  const TokenSpan wanted = reusable(job.tokens());
  for (size_t limit = wanted.size(); !job.running();) {
    const size_t position = cache_.match(wanted.first(limit)).position;
    if (Entry* resident = holding_prefix_of(wanted, position)) {
      take(*resident, job);
    } else if (position == 0) {
      take(least_needed(), job);
      (*job.slot)->clear();
    } else if (const auto tier = restore(wanted.first(position), job)) {
      hit.tier = *tier;
    } else {
      hit.reject = hit.reject.value_or(tier.error().reason);
      limit = tier.error().good;
    }
  }
  hit.cached = job.position();
  hit.seconds = watch.seconds();
  return hit;
}

SlotPool::Entry* SlotPool::holding_prefix_of(TokenSpan tokens, size_t at_least) {
  Entry* best = nullptr;
  for (Entry& entry : entries_) {
    const Tokens& held = entry.slot->tokens();
    if (entry.taken || held.empty() || held.size() < at_least || common_prefix(held, tokens) < held.size()) continue;
    best = &entry;
    at_least = held.size();
  }
  return best;
}

// An empty slot, or else the one with the least to read back, allowing for how long it has stood idle.
SlotPool::Entry& SlotPool::least_needed() {
  const auto need = [&](const Entry& entry) {
    return std::pair(entry.taken, entry.slot->tokens().size() / (1.0 + releases_ - entry.left_at));
  };
  Entry& entry = *std::ranges::min_element(entries_, {}, need);
  HEARTH_CHECK(!entry.taken);
  return entry;
}

Result<cache::Tier, cache::Miss> SlotPool::restore(TokenSpan tokens, Job& job) {
  const auto shared = [&](const Entry& entry) { return common_prefix(entry.slot->tokens(), tokens); };
  Entry& source = *std::ranges::max_element(entries_, {}, shared);
  size_t resident = shared(source);
  // Wind a slot back when most of it is wanted. A side request must not cost a long conversation its place.
  Entry& entry =
      !source.taken && resident * 2 >= source.slot->tokens().size() && resident > 0 ? source : least_needed();
  take(entry, job);
  if (!entry.slot->begin_restore(tokens, *source.slot, resident)) {
    resident = 0;
    HEARTH_CHECK(entry.slot->begin_restore(tokens, *entry.slot, 0));
  }
  make_room(tokens.size());
  auto tier = cache_.restore(tokens, resident, *entry.slot);
  if (!tier) {
    entry.slot->clear();
    release(job);
  }
  return tier;
}

void SlotPool::take(Entry& entry, Job& job) {
  entry.taken = true;
  job.slot.edit() = entry.slot;
}

void SlotPool::release(Job& job) {
  Entry& entry = *std::ranges::find(entries_, *job.slot, &Entry::slot);
  entry.taken = false;
  entry.left_at = ++releases_;
  job.slot.edit() = nullptr;
}

void SlotPool::clear_idle() {
  for (const Entry& entry : entries_) {
    if (!entry.taken) entry.slot->clear();
  }
}

}  // namespace hearth::scheduler
