// What the Fleet tells of all its models together, and does to their common cache.
#include "scheduler/flusher.h"
#include "service/fleet.h"

namespace hearth::service {

std::vector<ModelState> Fleet::models() const {
  std::vector<ModelState> states;
  for (const Entry& entry : entries_) states.push_back(model(entry.spec.name));
  return states;
}

ModelState Fleet::model(std::string_view name) const {
  const Entry& entry = *find(name, std::nullopt);
  const std::lock_guard lock(mutex_);
  ModelState state = entry.known;
  state.name = entry.spec.name;
  state.embeds = entry.spec.embeds;
  state.state = entry.phase == Phase::unloaded ? "unloaded" : entry.phase == Phase::loading ? "loading" : "loaded";
  return state;
}

explain::Stats Fleet::stats() {
  const std::vector<Lease> leases = loaded();
  explain::Stats stats;
  if (leases.empty()) {
    stats.reuse = entries_.front().spec.options.reuse;
    storage_->add_to(stats);
    const std::lock_guard lock(storage_->shelf()->mutex);
    stats.set_cache(storage_->cache().stats());
    stats.ram_budget = entries_.front().spec.embeds ? 0 : storage_->shelf()->ram_bytes;
  }
  for (const Lease& model : leases) {
    if (&model == leases.data()) {
      stats = model.service->stats();
    } else {
      stats.add_work(model.service->stats());
    }
  }
  for (const Entry& entry : entries_) {
    if (std::ranges::count(leases, entry.spec.name, &Lease::name) == 0) stats.add_work(entry.board->stats());
  }
  const std::lock_guard lock(mutex_);
  stats.waiting += line_.size();
  return stats;
}

explain::Activity Fleet::activity() const {
  explain::Activity all;
  for (const Entry& entry : entries_) {
    explain::Activity own = entry.board->activity();
    std::ranges::move(own.running, std::back_inserter(all.running));
    std::ranges::move(own.recent, std::back_inserter(all.recent));
  }
  if (entries_.size() > 1) std::ranges::sort(all.recent, {}, &explain::RequestReport::uid);
  all.recent.erase(all.recent.begin(), all.recent.end() - std::min(all.recent.size(), explain::kRecentTurns));
  return all;
}

void Fleet::observe(const explain::StatusBoard::Observer& observer) {
  for (const Entry& entry : entries_) entry.board->observe(observer);
}

std::vector<explain::SnapshotNode> Fleet::snapshots(const std::optional<Hash>& person) {
  std::vector<explain::SnapshotNode> all;
  for (const Lease& model : loaded()) std::ranges::move(model.service->snapshots(person), std::back_inserter(all));
  return all;
}

Result<> Fleet::clear_cache() {
  const std::vector<Lease> leases = loaded();
  for (const Lease& model : leases) HEARTH_TRY(model.service->clear_cache());
  if (!leases.empty()) return {};
  const std::lock_guard lock(storage_->shelf()->mutex);
  return scheduler::Flusher(storage_->store(), storage_->cache(), storage_->journal(), 0).clear();
}

bool Fleet::remove(const ConversationRow& conversation) {
  for (const Lease& model : loaded()) {
    if (!model.service->let_go(conversation.threads)) return false;
  }
  Conversations(*storage_->shelf(), storage_->journal()).remove(conversation);
  for (const Entry& entry : entries_) entry.board->hide_excerpts();
  return true;
}

}  // namespace hearth::service
