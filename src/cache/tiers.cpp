#include "cache/tiers.h"

#include <utility>

#include "cache/index.h"
#include "cache/value.h"

namespace hearth::cache {
namespace {

using Disk = Entry::Disk;

constexpr int64_t kFirstTurnSeconds = 10 * kMinute;

// A copy of what is on disk can be let go at any time.
uint64_t ram_cost(const Entry& entry) { return entry.disk == Disk::written ? 0 : entry.bytes; }

uint64_t disk_cost(const Entry& entry) { return entry.disk != Disk::absent ? entry.disk_bytes : 0; }

// Whether a file of something that hangs from the segment needs the segment's own file.
bool serves_a_file(const Segment& segment) {
  return std::ranges::any_of(segment.snapshots, [](const auto& at) { return at.second.disk != Disk::absent; }) ||
         std::ranges::any_of(segment.children, [](const auto& at) { return at.second->disk != Disk::absent; });
}

bool is_wanted(const Ranked& ranked, Flush scope, UnixTime now) {
  // A first turn looks like a one-off request, so a restart right after it must still find it.
  if (scope == Flush::all) return !ranked.small_one_off || now - ranked.used < kFirstTurnSeconds;
  if (ranked.small_one_off) return false;
  if (ranked.leaf || ranked.snapshot->retention >= Retention::turn) return true;
  return scope == Flush::idle && !ranked.superseded;
}

bool lacks_a_segment_file(const Snapshot& snapshot) {
  const Segment* at = snapshot.segment;
  while (at->parent != nullptr && at->disk != Disk::absent) at = at->parent;
  return at->parent != nullptr;
}

}  // namespace

Tiers::Tiers(Tree& tree, store::Store& store, uint64_t ram_budget, uint64_t disk_reserve)
    : tree_(tree), store_(store), pool_(std::make_shared<BufferPool>(ram_budget)), disk_reserve_(disk_reserve) {}

Tiers::~Tiers() {
  store_.drain();
  collect();
}

Allocation Tiers::allocate(Entry& entry, Snapshot& owner) {
  const auto fits = [&] { return pool_->has_room(entry.bytes); };
  while (!fits()) {
    collect();
    if (fits() || release_written()) continue;
    if (writing_.empty()) flush(Flush::idle);
    if (writing_.empty()) flush(Flush::all);
    if (!writing_.empty()) {
      const Entry* first = tree_.find(writing_.front());
      if (first == nullptr || !first->write.valid()) continue;
      return {.wait = [write = first->write] { write.wait(); }};
    }
    // The writer may still hold entries that were dropped.
    if (!store_.idle()) return {.wait = [&store = store_] { store.drain(); }};
    std::optional<Sweep> sweep;
    if (!evict(sweep, &owner, pool_->budget(), Room::ram, fits)) return {};
  }
  return {pool_->take(entry.bytes, &entry == &owner)};
}

bool Tiers::release_written() {
  while (!copies_.empty()) {
    const auto [serial, name] = copies_.extract(copies_.begin()).value();
    Entry* entry = tree_.find(name);
    if (entry == nullptr || !entry->ram || entry->disk != Disk::written) continue;
    if (entry->serial == serial) {
      entry->ram.reset();
      return true;
    }
    copies_.emplace(entry->serial, name);
  }
  return false;
}

void Tiers::retire_before(Snapshot& newest) {
  const std::vector<Snapshot*> path = Tree::path_to(newest).snapshots;
  std::vector<Retention> retentions;
  retentions.reserve(path.size());
  for (const Snapshot* snapshot : path) retentions.push_back(snapshot->retention);
  for (const size_t index : replaced(retentions)) {
    Snapshot& old = *path[index];
    // A regenerated reply can retrace an older one, whose end does not replace its progress.
    if (old.held() || old.serial > newest.serial) continue;
    // Another conversation may end where this one has gone on.
    const auto has_pinned_it = [&](const Owner& owner) {
      return owner.conversation != newest.conversation() && tree_.is_pinned(owner.conversation);
    };
    if (old.retention == Retention::tip && std::ranges::any_of(tree_.owners_of(old), has_pinned_it)) continue;
    if (old.disk == Disk::absent || newest.disk == Disk::written) drop(old);
  }
}

void Tiers::flush(Flush scope) {
  collect();
  if (!store_.writable()) return;
  std::vector<store::Name> unsaved;
  for (const Ranked& ranked : rank(tree_, store_.now())) {
    const Snapshot& snapshot = *ranked.snapshot;
    const bool wanted = is_wanted(ranked, scope, store_.now());
    if (snapshot.disk == Disk::absent ? wanted : lacks_a_segment_file(snapshot)) unsaved.push_back(snapshot.name);
  }
  std::optional<Sweep> sweep;
  for (auto name = unsaved.rbegin(); name != unsaved.rend(); ++name) {
    if (Snapshot* snapshot = as_snapshot(tree_.find(*name))) persist(*snapshot, sweep);
  }
}

bool Tiers::flush(Snapshot& snapshot) {
  collect();
  std::optional<Sweep> sweep;
  if (store_.writable() && (snapshot.disk == Disk::absent || lacks_a_segment_file(snapshot))) persist(snapshot, sweep);
  return snapshot.disk != Disk::absent && !lacks_a_segment_file(snapshot);
}

bool Tiers::expect_arrival(uint64_t bytes) {
  std::optional<Sweep> sweep;
  if (!store_.writable() || !make_disk_room(sweep, bytes, nullptr)) return false;
  arriving_ += bytes;
  return true;
}

void Tiers::end_arrival(uint64_t expected, uint64_t arrived) {
  arriving_ -= expected;
  disk_used_ += arrived;
}

void Tiers::shrink_ram(uint64_t bytes) {
  collect();
  pool_->free_spares();
  while (pool_->bytes() > bytes && release_written()) pool_->free_spares();
}

void Tiers::set_ram_budget(uint64_t bytes) {
  pool_->set_budget(bytes);
  shrink_ram(bytes);
}

void Tiers::persist(Snapshot& snapshot, std::optional<Sweep>& sweep) {
  const Hold hold = snapshot.hold;
  std::vector<Entry*> needed;
  for (const Path::Step& step : Tree::path_to(snapshot).steps) needed.push_back(step.segment);
  needed.push_back(&snapshot);
  std::erase_if(needed, [](const Entry* entry) { return entry->disk != Disk::absent; });

  uint64_t bytes = 0;
  for (const Entry* entry : needed) bytes += entry->disk_bytes;
  if (snapshot.demoted ? disk_used_ + bytes > disk_budget() : !make_disk_room(sweep, bytes, &snapshot)) return;
  if (sweep) sweep->keep_from(&snapshot);
  snapshot.demoted = false;
  for (Entry* entry : needed) {
    // A snapshot that is still being captured has only its first segments.
    if (!entry->ram) break;
    writing_.push_back(entry->name);
    entry->write = store_.write(entry->name, label_of(*entry), entry->ram);
    entry->disk = Disk::queued;
    disk_used_ += entry->disk_bytes;
    if (sweep) sweep->grew(entry->disk_bytes);
    if (entry == &snapshot) store_.mark_used(snapshot.name, snapshot.used);
  }
}

void Tiers::collect() {
  for (; !writing_.empty(); writing_.pop_front()) {
    Entry* entry = tree_.find(writing_.front());
    if (entry == nullptr || !entry->write.valid()) continue;
    if (entry->write.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
    copies_.emplace(entry->serial, entry->name);
    entry->disk = std::exchange(entry->write, {}).get() ? Disk::written : Disk::absent;
    if (entry->disk == Disk::absent) {
      disk_used_ -= entry->disk_bytes;
    } else if (Snapshot* snapshot = as_snapshot(entry)) {
      retire_before(*snapshot);
    }
  }
}

void Tiers::drop(Entry& entry) {
  for (Entry* lost : tree_.lost_with(entry)) {
    remove_file(*lost);
    tree_.erase(*lost);
  }
}

void Tiers::remove_file(Entry& entry) {
  if (entry.disk == Disk::absent) return;
  store_.remove(entry.name);
  copies_.erase({entry.serial, entry.name});
  disk_used_ -= entry.disk_bytes;
  entry.disk = Disk::absent;
  entry.write = {};
}

void Tiers::recount(uint64_t unindexed) {
  disk_used_ = unindexed;
  for (const auto& [name, entry] : tree_.entries()) {
    disk_used_ += disk_cost(*entry);
    if (entry->ram) copies_.emplace(entry->serial, name);
  }
  std::optional<Sweep> sweep;
  // A volume that is short of space for other reasons stops new writes, but costs no old entry at start-up.
  if (store_.owned() && store_.usage().bytes > store_.options().capacity) make_disk_room(sweep, 0, nullptr);
}

uint64_t Tiers::disk_budget() const {
  const uint64_t room = store_.room_for({store::Kind::segment, store::Kind::snapshot, store::Kind::journal});
  return room - std::min(room, disk_reserve_ + arriving_);
}

bool Tiers::make_disk_room(std::optional<Sweep>& sweep, uint64_t bytes, Snapshot* owner) {
  uint64_t budget = disk_budget();
  const auto fits = [&] { return disk_used_ + bytes <= budget; };
  if (const uint64_t set_aside = fits() ? 0 : store_.usage().set_aside_bytes; set_aside > 0) {
    // The store makes its changes in order, so these files are gone before the next write.
    store_.remove_set_aside(true);
    budget += set_aside;
  }
  if (bytes <= budget && evict(sweep, owner, budget - bytes, Room::disk, fits)) return true;
  store_.note_shortage();
  return false;
}

// Evicts snapshots worth less than `owner`, least first, until `fits`. Evicts none when the rest exceed `budget`.
bool Tiers::evict(std::optional<Sweep>& sweep, Snapshot* owner, uint64_t budget, Room room,
                  const std::function<bool()>& fits) {
  while (!fits()) {
    if (!sweep || sweep->stale()) sweep.emplace(tree_, store_.now(), room == Room::ram ? ram_cost : disk_cost);
    sweep->keep_from(owner);
    Snapshot* victim = sweep->kept_bytes() <= budget ? sweep->next_victim() : nullptr;
    if (victim == nullptr) return false;
    if (room == Room::ram) drop(*victim);
    if (room == Room::ram || evict_from_disk(*victim, sweep->kept_segments())) {
      sweep->evicted();
      ++evictions_;
    }
  }
  return true;
}

// Frees the files that only `victim` needs, apart from the `kept` segments. It stays in the tree if RAM has all that
// it loses. False if nothing changed.
bool Tiers::evict_from_disk(Snapshot& victim, const Sweep::Segments& kept) {
  const uint64_t before = disk_used_;
  std::vector<store::Name> path;
  bool stays = victim.ram != nullptr;
  for (const Segment* at = victim.segment; at->parent != nullptr && !kept.contains(at); at = at->parent) {
    path.push_back(at->name);
    stays = stays && at->ram;
  }
  if (stays) {
    remove_file(victim);
    victim.demoted = true;
  } else {
    drop(victim);
  }
  for (const store::Name& name : path) {
    auto* segment = static_cast<Segment*>(tree_.find(name));
    if (segment == nullptr) continue;
    if (!segment->ram || serves_a_file(*segment)) break;
    remove_file(*segment);
  }
  return !stays || disk_used_ < before;
}

}  // namespace hearth::cache
