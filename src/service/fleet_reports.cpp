// What the Fleet tells of all its models together, and does to their common cache.
#include "scheduler/flusher.h"
#include "service/fleet.h"
#include "service/trace_folder.h"

namespace hearth::service {

std::vector<ModelState> Fleet::models() const {
  std::vector<ModelState> states;
  for (const Entry& entry : entries_) states.push_back(state_of(entry));
  return states;
}

ModelState Fleet::model(std::string_view name) const {
  return state_of(*find(name, std::nullopt).value_or(&entries_.front()));
}

Result<ModelCard> Fleet::card(std::string_view name) {
  Entry& entry = mutable_entry(find(name, std::nullopt).value_or(&entries_.front()));
  Lock lock(mutex_);
  if (entry.card) return *entry.card;
  const Options options = entry.spec.options;
  lock.unlock();
  auto card = ModelCard::read(options, entry.spec.kind);
  lock.lock();
  if (card) entry.card = *card;
  return card;
}

scheduler::ReplyDefaults Fleet::reply_defaults(std::string_view name) const {
  return find(name, ModelKind::chat).value_or(&entries_.front())->spec.defaults;
}

ModelState Fleet::state_of(const Entry& entry) const {
  const std::lock_guard lock(mutex_);
  ModelState state = entry.known;
  state.name = entry.spec.name;
  state.kind = entry.spec.kind;
  state.state = entry.phase == Phase::unloaded ? "unloaded" : entry.phase == Phase::loading ? "loading" : "loaded";
  return state;
}

explain::Stats Fleet::stats() {
  const std::vector<Lease> leases = loaded();
  explain::Stats stats;
  if (leases.empty()) {
    stats.reuse = entries_.front().spec.options.reuse;
    storage_->add_to(stats);
    stats.set_cache(storage_->cache().stats());
    if (!entries_.front().chats()) stats.ram_budget = 0;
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
  if (entries_.size() > 1) std::ranges::sort(all.recent, {}, &explain::RequestReport::began);
  all.recent.erase(all.recent.begin(), all.recent.end() - std::min(all.recent.size(), explain::kRecentTurns));
  return all;
}

void Fleet::observe(const explain::StatusBoard::Observer& observer) {
  for (const Entry& entry : entries_) entry.board->observe(observer);
}

std::vector<explain::SnapshotNode> Fleet::snapshots(const PersonId& person) {
  std::vector<explain::SnapshotNode> all;
  for (const Lease& model : loaded()) std::ranges::move(model.service->snapshots(person), std::back_inserter(all));
  return all;
}

Result<> Fleet::clear_cache() {
  HEARTH_TRY(erase_all_traces(storage_->store().options().cache_dir));
  const std::vector<Lease> leases = loaded();
  for (const Lease& model : leases) HEARTH_TRY(model.service->clear_cache());
  if (!leases.empty()) return {};
  return scheduler::Flusher(storage_->store(), storage_->cache(), storage_->journal(), 0).clear();
}

}  // namespace hearth::service
