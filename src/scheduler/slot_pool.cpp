#include "scheduler/slot_pool.h"

#include "base/check.h"

namespace hearth::scheduler {

SlotPool::SlotPool(engine::Context& context, cache::Cache& cache, InfillStates& infills, const Policy& policy)
    : context_(context), cache_(cache), infills_(infills), policy_(policy) {
  for (engine::Slot& slot : context.slots()) entries_.push_back({&slot});
}

void SlotPool::make_room(size_t tokens) {
  while (true) {
    size_t used = 0;
    Entry* oldest = nullptr;
    for (Entry& entry : entries_) {
      used += entry.slot->cells();
      if (entry.taken || entry.slot->tokens().empty()) continue;
      if (oldest == nullptr || entry.left_at < oldest->left_at) oldest = &entry;
    }
    if (used + tokens <= context_.capacity()) return;
    HEARTH_CHECK(oldest != nullptr);
    oldest->slot->clear();
  }
}

// The last token is always computed, for its logits.
TokenSpan SlotPool::reusable(TokenSpan tokens) const { return tokens.first(policy_.reuse ? tokens.size() - 1 : 0); }

size_t SlotPool::cached(TokenSpan tokens, Group group, bool infill) {
  if (infill) {
    return policy_.uses_cache() ? infills_.reach(tokens.first(closest_to(reusable(tokens), group).second), group) : 0;
  }
  const size_t position = cache_.for_group(group).match(reusable(tokens)).position;
  const Entry* resident = holding_prefix_of(reusable(tokens), position, group);
  return resident != nullptr ? resident->slot->tokens().size() : position;
}

void SlotPool::acquire(Job& job) {
  Loading& loading = loading_[&job];
  if (job.prompt.infill) return find_infill_slot(job);
  loading.restore = find_slot(job, SIZE_MAX);
}

std::optional<cache::Hit> SlotPool::advance(Job& job, double seconds, bool may_wait) {
  using enum cache::Restore::Progress;
  Loading& loading = loading_.at(&job);
  for (const Stopwatch watch; loading.restore;) {
    const double patience = may_wait ? std::max(seconds - watch.seconds(), 0.0) : 0;
    const auto progress = cache_.advance(*loading.restore, **job.slot, patience);
    if (!progress) {
      loading.hit.reject = loading.hit.reject.value_or(progress.error().reason);
      loading.restore.reset();
      (*job.slot)->clear();
      give_back(job);
      loading.restore = find_slot(job, progress.error().good);
    } else if (*progress == done) {
      loading.hit.tier = std::exchange(loading.restore, nullptr)->tier();
    } else if (*progress == waiting || watch.seconds() >= seconds) {
      return std::nullopt;
    }
  }
  cache::Hit hit = loading.hit;
  hit.cached = job.position();
  hit.seconds = loading.age.seconds();
  loading_.erase(&job);
  return hit;
}

SlotPool::Entry* SlotPool::holding_prefix_of(TokenSpan tokens, size_t at_least, Group group) {
  Entry* best = nullptr;
  for (Entry& entry : entries_) {
    const Tokens& held = entry.slot->tokens();
    if (entry.group != group) continue;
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

std::pair<SlotPool::Entry&, size_t> SlotPool::closest_to(TokenSpan tokens, Group group) {
  const auto shared = [&](const Entry& entry) {
    return entry.group == group ? common_prefix(entry.slot->tokens(), tokens) : 0;
  };
  Entry& closest = *std::ranges::max_element(entries_, {}, shared);
  return {closest, shared(closest)};
}

void SlotPool::find_infill_slot(Job& job) {
  const TokenSpan tokens = TokenSpan(job.tokens()).first(cached(job));
  Entry& source = closest_to(tokens, job.group()).first;
  // An editor keeps to its own slot, so that typing does not push the conversations out of theirs.
  const auto is_own = [&](const Entry& entry) { return !entry.taken && entry.editor == job.prompt.caller.person; };
  const auto own = std::ranges::find_if(entries_, is_own);
  Entry& entry = is_own(source) ? source : own != entries_.end() ? *own : least_needed();
  take(entry, job);
  if (tokens.empty()) return entry.slot->clear();
  infills_.resume(*entry.slot, *source.slot, tokens, job.group());
  make_room(0);
}

std::unique_ptr<cache::Restore> SlotPool::find_slot(Job& job, size_t limit) {
  const TokenSpan wanted = reusable(job.tokens());
  const size_t position = cache_.for_group(job.group()).match(wanted.first(std::min(limit, wanted.size()))).position;
  if (Entry* resident = holding_prefix_of(wanted, position, job.group())) {
    take(*resident, job);
    return nullptr;
  }
  if (position == 0) {
    take(least_needed(), job);
    (*job.slot)->clear();
    return nullptr;
  }
  const TokenSpan tokens = wanted.first(position);
  auto [source, resident] = closest_to(tokens, job.group());
  // Wind a slot back when most of it is wanted. A side request must not cost a long conversation its place.
  Entry& entry =
      !source.taken && resident * 2 >= source.slot->tokens().size() && resident > 0 ? source : least_needed();
  take(entry, job);
  if (!entry.slot->begin_restore(tokens, *source.slot, resident)) {
    resident = 0;
    HEARTH_CHECK(entry.slot->begin_restore(tokens, *entry.slot, 0));
  }
  make_room(0);
  if (auto restore = cache_.for_group(job.group()).begin_restore(tokens, resident)) return restore;
  // Another model's thread has evicted the snapshot since it was found.
  entry.slot->clear();
  give_back(job);
  return find_slot(job, position - 1);
}

void SlotPool::take(Entry& entry, Job& job) {
  entry.taken = true;
  entry.group = job.group();
  entry.conversation = job.prompt.conversation;
  entry.editor = job.prompt.infill ? std::optional(job.prompt.caller.person) : std::nullopt;
  job.slot.edit() = entry.slot;
}

void SlotPool::release(Job& job) {
  const bool half_loaded = loading_.erase(&job) > 0;
  if (!job.running()) return;
  if (half_loaded && (*job.slot)->tokens().empty()) (*job.slot)->clear();
  give_back(job);
}

void SlotPool::give_back(Job& job) {
  Entry& entry = *std::ranges::find(entries_, *job.slot, &Entry::slot);
  entry.taken = false;
  entry.left_at = ++releases_;
  job.slot.edit() = nullptr;
}

std::vector<std::pair<TokenSpan, Group>> SlotPool::contents() const {
  std::vector<std::pair<TokenSpan, Group>> held;
  held.reserve(entries_.size());
  for (const Entry& entry : entries_) held.emplace_back(entry.slot->tokens(), entry.group);
  return held;
}

void SlotPool::clear_idle(const std::function<bool(const Hash&)>& chosen) {
  // An infill is of no conversation.
  if (chosen(Hash())) infills_.clear();
  for (const Entry& entry : entries_) {
    if (!entry.taken && chosen(entry.conversation)) entry.slot->clear();
  }
}

}  // namespace hearth::scheduler
