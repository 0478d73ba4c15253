// What the caches of all of a process's models have in common: the tree, its tiers and their budgets. Where several
// threads use it, directly or through a Cache, each holds `mutex`. A model's thread lets go only to compute or to wait.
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

struct Shelf {
  // `disk_reserve` is the part of the store that is kept for other files. The store must outlive it.
  Shelf(store::Store& store, uint64_t disk_reserve) : store(store), tiers(tree, store, 0, disk_reserve) {}

  std::mutex mutex;
  store::Store& store;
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

}  // namespace hearth::cache
