// What each conversation holds of the cache.
#pragma once

#include "cache/tree.h"

namespace hearth::cache {

// A tree's shape and sizes, which can be read without its lock. Each entry comes after the one that it needs.
struct Outline {
  static constexpr size_t kNone = SIZE_MAX;

  struct Node {
    size_t above = kNone;  // the entry before it on its path
    uint64_t bytes = 0;
    size_t position = 0;  // of a snapshot; zero for a segment
  };
  // One for each conversation that a snapshot serves.
  struct Use {
    size_t node = 0;
    Owner owner;
    Hash identity;
    UnixTime used = 0;
    bool raw = false;  // it has no conversation, and goes by the snapshot's id
  };

  std::vector<Node> nodes;
  std::vector<Use> uses;
};

// For the holder of the CacheCore's lock.
Outline outline_of(Tree& tree);

struct Holding {
  PersonId person;
  Hash identity;
  size_t tokens = 0;
  bool raw = false;
  size_t snapshots = 0;
  uint64_t bytes = 0;      // with all that it needs, also what others need too
  uint64_t pin_bytes = 0;  // what a pin would keep of that: its ends, and their segments
  UnixTime used = 0;
  bool has_end = false;  // or else all its snapshots lead on to those of others
};

// By conversation. Of the snapshots that have none, only the last of each branch counts as one. Safe from any thread.
std::unordered_map<Hash, Holding> holdings(const Outline& outline);

}  // namespace hearth::cache
