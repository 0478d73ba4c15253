// What the caches of all of a process's models have in common: the tree, its tiers and their budgets. Safe from any
// thread: only the cache's own classes can reach the state, and only through lock(). None of them holds that lock
// while it waits for the disk, so a slow write for one model never stops another.
#pragma once

#include <array>
#include <mutex>
#include <string_view>
#include <unordered_set>

#include "cache/tiers.h"

namespace hearth::cache {

// Why saved state could not be used.
enum class Reject { damaged, missing, unreadable, refused, other_model };
inline constexpr std::array<std::string_view, 5> kRejectNames = {"damaged", "missing", "unreadable", "refused",
                                                                 "other_model"};

class CacheCore {
 public:
  // `disk_reserve` is the part of the store that is kept for other files. `pin_fraction` is the part of the
  // cache that one named person may pin. The store must outlive it.
  CacheCore(store::Store& store, uint64_t disk_reserve, double pin_fraction = 1)
      : store_(store), pin_fraction_(pin_fraction), state_(store, disk_reserve) {}

  store::Store& store() const { return store_; }

 private:
  friend class Cache;
  friend class GroupCache;
  friend class Restore;

  struct State {
    State(store::Store& store, uint64_t disk_reserve) : tiers(tree, store, 0, disk_reserve) {}

    void count(Reject reason, uint64_t times = 1) { rejects[static_cast<size_t>(reason)] += times; }
    // Removes an entry that was lost to damage, and all that is lost with it.
    void drop_broken(Entry& entry) {
      for (const Entry* lost : tree.lost_with(entry)) broken.insert(lost->name.id);
      tiers.drop(entry);
    }

    Tree tree;
    Tiers tiers;

    // The RAM of the model that leaves least, and the needs of the one with the largest state.
    uint64_t ram_bytes = UINT64_MAX;
    uint64_t buffer_bytes = 0;
    uint64_t least_tier_bytes = 0;

    std::weak_ptr<const char> reader;  // the one restore that may have buffers for files
    uint64_t serial = 0;
    bool loaded = false;
    bool owned = false;               // whether the store was ours at the last load
    std::unordered_set<Hash> broken;  // the ids of what was lost to damage, until it is saved again
    std::array<uint64_t, kRejectNames.size()> rejects{};
  };

  // Holds the lock for as long as it lasts. No pointer into the tree may outlive it.
  class Locked {
   public:
    explicit Locked(CacheCore& core) : lock_(core.mutex_), state_(core.state_) {}

    State* operator->() const { return &state_; }
    State& operator*() const { return state_; }

   private:
    std::lock_guard<std::mutex> lock_;
    State& state_;
  };

  Locked lock() { return Locked(*this); }

  store::Store& store_;
  const double pin_fraction_;
  std::mutex mutex_;
  State state_;
};

}  // namespace hearth::cache
