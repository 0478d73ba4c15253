// The RAM and disk tiers of the cache. For the holder of the CacheCore's lock.
#pragma once

#include <deque>
#include <optional>
#include <set>

#include "cache/buffer_pool.h"
#include "cache/sweep.h"
#include "store/store.h"

namespace hearth::cache {

enum class Flush {
  tips,  // what a crash in the middle of a request must not lose
  idle,  // what the next turn of each conversation needs
  all,   // everything, except small one-off requests that have not come back for a while
};

// Waits for the disk. It is called without the cache's lock.
using DiskWait = std::function<void()>;

// Neither is set when only entries that are worth more could make room.
struct Allocation {
  std::shared_ptr<Buffer> buffer;
  DiskWait wait;  // if set, ask again after it
};

// Keeps a tree's bytes within their budgets: decides what is in RAM, what is on disk, and what goes.
// No call waits for the disk. Those that make room may remove any snapshot that is neither held nor pinned.
class Tiers {
 public:
  // `disk_reserve` is the part of the store that is kept for other files.
  Tiers(Tree& tree, store::Store& store, uint64_t ram_budget, uint64_t disk_reserve);
  ~Tiers();

  // Memory for `entry`, on the path of the held `owner`.
  Allocation allocate(Entry& entry, Snapshot& owner);
  // Drops the snapshots that `newest` replaces. One on disk stays until `newest` is there too.
  void retire_before(Snapshot& newest);
  // Queues snapshots for the disk, best first, each after the segments that it needs.
  void flush(Flush scope);
  // Queues one snapshot likewise, whatever it is worth. False if it got no place on the disk.
  bool flush(Snapshot& snapshot);
  // Sets room on the disk aside for files that come from elsewhere, until end_arrival(). False if there is none.
  bool expect_arrival(uint64_t bytes);
  void end_arrival(uint64_t expected, uint64_t arrived);
  // Lets go of copies of what is on disk, until RAM holds no more than this.
  void shrink_ram(uint64_t bytes);
  void set_ram_budget(uint64_t bytes);
  // Takes note of the writes that have finished.
  void collect();
  // Removes an entry and all that is lost with it, files included.
  void drop(Entry& entry);
  // Takes an entry off the disk. Unless it has a copy in RAM, it must be erased next.
  void remove_file(Entry& entry);
  // Counts the entries on disk afresh, beside `unindexed` bytes of other state files, and evicts down to the budget.
  void recount(uint64_t unindexed);

  uint64_t ram_used() const { return pool_->bytes(); }
  uint64_t evictions() const { return evictions_; }

 private:
  enum class Room { ram, disk };

  uint64_t disk_budget() const;
  void persist(Snapshot& snapshot, std::optional<Sweep>& sweep);
  bool make_disk_room(std::optional<Sweep>& sweep, uint64_t bytes, Snapshot* owner);
  bool release_written();
  bool evict(std::optional<Sweep>& sweep, Snapshot* owner, uint64_t budget, Room room,
             const std::function<bool()>& fits);
  bool evict_from_disk(Snapshot& victim, const Sweep::Segments& kept);

  Tree& tree_;
  store::Store& store_;
  std::shared_ptr<BufferPool> pool_;
  uint64_t disk_reserve_;
  uint64_t disk_used_ = 0;
  uint64_t arriving_ = 0;
  uint64_t evictions_ = 0;
  std::deque<store::Name> writing_;
  // Entries that were in RAM when they reached the disk, by their serial then. Some have since changed or gone.
  std::set<std::pair<uint64_t, store::Name>> copies_;
};

}  // namespace hearth::cache
