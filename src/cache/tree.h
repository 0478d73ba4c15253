// The prefix tree of segments and snapshots. For the holder of the CacheCore's lock.
#pragma once

#include <future>
#include <map>
#include <memory>
#include <vector>

#include "base/clock.h"
#include "base/people.h"
#include "base/state.h"
#include "base/tokens.h"
#include "cache/placement.h"
#include "store/file_format.h"

namespace hearth::cache {

// A piece of saved state, and where its bytes are.
struct Entry {
  enum class Disk { absent, queued, written };

  store::Name name;
  uint64_t bytes = 0;
  uint64_t disk_bytes = 0;  // what its file takes, or would take
  std::shared_ptr<const Buffer> ram;
  uint64_t serial = 0;  // orders the entries by when they were last saved; zero if before this run
  Disk disk = Disk::absent;
  std::shared_future<bool> write;  // while queued

  bool empty() const { return !ram && disk == Disk::absent; }
};

// Keeps a snapshot, and so its path, from eviction and replacement. It may outlive the snapshot.
using Hold = std::shared_ptr<const char>;

struct Segment;

// The recurrent state after `position` tokens. Its segment holds the last of them.
struct Snapshot : Entry {
  Segment* segment = nullptr;
  size_t position = 0;
  Retention retention = Retention::rolling;
  uint32_t reuse = 0;  // how often the conversation that ends here has come back
  uint32_t forks = 0;  // how many requests have branched off here
  UnixTime used = 0;
  Owner owner;           // the first that saved it
  bool demoted = false;  // it lost its place on disk, and evicts nothing for a new one until it is used again
  const Hold hold = std::make_shared<char>();

  bool held() const { return hold.use_count() > 1; }
  const Hash& conversation() const { return owner.conversation != Hash() ? owner.conversation : name.id; }
};

// The KV of a run of tokens. Saved state cannot be cut, so a segment is never split: a child may begin in the
// middle of its parent, and then uses only the parent's first part. A root has no tokens; its id is an identity.
// Two servers may cut the same tokens differently, so siblings may begin alike.
struct Segment : Entry {
  Segment* parent = nullptr;
  size_t begin = 0;
  Tokens tokens;
  Hash writer;  // the conversation that saved it; zero for a raw prompt, and in files that do not say
  std::multimap<std::pair<size_t, Token>, Segment*> children;  // by their first position and token
  std::map<size_t, Snapshot> snapshots;                        // by position

  size_t end() const { return begin + tokens.size(); }
};

// How far a list of tokens follows the tree.
struct Path {
  struct Step {
    Segment* segment;
    size_t end;  // where the path leaves it
  };

  std::vector<Step> steps;           // of the branch that has most of the tokens
  std::vector<Snapshot*> snapshots;  // on any branch that the tokens follow, shallowest first
  size_t length = 0;
  bool forks = false;  // the tokens and the tree both go on from `length`, differently

  size_t deepest_snapshot() const { return snapshots.empty() ? 0 : snapshots.back()->position; }
};

// The prefix trees of all identities: structure only, with no policy and no I/O. Pointers last until removal.
class Tree {
 public:
  Segment& root(const Hash& identity);
  // From now on, a walk under `identity` also follows the tree of `former`.
  void join(const Hash& identity, const Hash& former) { joined_[identity] = former; }
  Path walk(const Hash& identity, TokenSpan tokens);
  static Path path_to(Snapshot& snapshot);

  // Adds a snapshot after `tokens`, and the segments that it lacks, all without bytes. Returns one already there.
  // If this or the next two throw, the tree is as it was.
  // Tokens that end or branch off inside another conversation's segment get their own copy of its start, and so
  // outlive that conversation's deletion.
  Snapshot& insert(const Hash& identity, TokenSpan tokens, const Hash& conversation = {});
  // Return null when the entry is there already, or its place is not on the parent.
  Segment* attach_segment(Segment& parent, size_t begin, TokenSpan tokens);
  Snapshot* attach_snapshot(Segment& segment, size_t position);

  // What goes if `entry` goes: itself, all that depends on it, and the segments that serve nothing else.
  // Dependants come first.
  std::vector<Entry*> lost_with(Entry& entry);
  // Removes one entry on which nothing depends.
  void erase(Entry& entry);

  // The conversations that a snapshot serves, beginning with the one that saved it.
  std::vector<Owner> owners_of(const Snapshot& snapshot) const;
  bool is_pinned(const Hash& conversation) const { return claims.pinned.contains(conversation); }

  Entry* find(const store::Name& name);
  std::vector<Hash> identities() const;
  size_t segment_count() const { return segments_.size(); }
  // Every segment but the roots, and every snapshot.
  const std::map<store::Name, Entry*>& entries() const { return entries_; }

  Claims claims;
  uint64_t pin_share = UINT64_MAX;  // the most that the pins of one named person keep from eviction

 private:
  std::map<Hash, Segment> roots_;
  std::map<Hash, Hash> joined_;
  std::unordered_map<Hash, Segment> segments_;
  std::map<store::Name, Entry*> entries_;
};

inline Snapshot* as_snapshot(Entry* entry) {
  return entry != nullptr && entry->name.kind == store::Kind::snapshot ? static_cast<Snapshot*>(entry) : nullptr;
}

// Those of the path to a snapshot that lie in `range`.
Tokens tokens_in(const Snapshot& snapshot, Range range);
// All that it takes to compute a snapshot again.
LostState recipe_for(Snapshot& snapshot, const Owner& owner);

store::Name segment_name(const Hash& parent, size_t begin, TokenSpan tokens);
store::Name snapshot_name(const Hash& segment, size_t position);

}  // namespace hearth::cache
