// The cache's one entry point: look up, restore, save and flush model state. Safe from any thread.
#pragma once

#include "cache/holdings.h"
#include "cache/index.h"
#include "cache/removal.h"
#include "cache/restore.h"
#include "cache/value.h"

namespace hearth::cache {

struct Config {
  Hash identity;  // state saved under any other is never restored
  StateLayout layout;
  uint64_t ram_bytes = 0;               // the RAM tier, its queued writes and the buffers of a restore
  uint64_t disk_reserve = 0;            // the part of the store that is kept for other files
  std::optional<Hash> former_identity;  // under which an earlier release saved the same state
  bool fetches = false;                 // ram_bytes also covers the buffers of a fetch, as large as a restore's
};

// The least Config::ram_bytes with which state can still pass through to the disk and back.
uint64_t least_ram(const StateLayout& layout, bool fetches = false);

struct Stats {
  size_t segments = 0;
  size_t snapshots = 0;
  uint64_t ram_bytes = 0;
  uint64_t ram_budget = 0;
  uint64_t evictions = 0;
  std::array<uint64_t, kRejectNames.size()> rejects{};
};

struct Match {
  size_t position = 0;  // of the deepest snapshot
  size_t common = 0;    // how many of the tokens the tree has
  bool forks = false;   // the tree goes on from there, differently
};

// One request's use of the cache.
struct Lease {
  Hold hold;           // on its latest snapshot
  uint32_t reuse = 0;  // what its snapshots inherit
  Owner owner;
};

// How a request got the state that it starts from.
struct Hit {
  size_t cached = 0;  // tokens; zero for a cold start
  Tier tier = Tier::resident;
  std::optional<Reject> reject;  // of a longer prefix that should have served
  double seconds = 0;
};

struct Miss {
  Reject reason;
  size_t good = 0;  // a snapshot at or before this position may still work
};

// A snapshot that stays on the disk for as long as this lasts.
struct Outgoing {
  Chain chain;
  Hold hold;
};

// Files that are on their way into the store.
struct Arrival {
  Chain lacking;
  uint64_t bytes = 0;  // the room that was set aside
  Hold hold;           // on what they go on from
};

// A snapshot, for a report.
struct SnapshotView {
  Hash id;
  Hash parent;  // the snapshot before it on its path, or zero
  size_t position = 0;
  Retention retention = Retention::rolling;
  Owner owner;
  bool in_ram = false;
  bool on_disk = false;
  uint64_t bytes = 0;  // with the KV since its parent
  UnixTime used = 0;
  Tokens opening;  // the first tokens after its parent
};

// The deepest snapshot along some tokens, which stays for as long as this lasts.
struct Held {
  size_t position = 0;  // zero if there is none
  Hold hold;
};

class GroupCache;

// One model's state by token prefix, in RAM and on disk. Each group has a tree of its own. Another thread may evict
// between two calls. The store must outlive it.
class Cache {
 public:
  // With a core of its own.
  Cache(store::Store& store, const Config& config);
  Cache(std::shared_ptr<CacheCore> core, const Config& config);

  // load() and verify() are in loading.cpp. This reads the store's index, and removes orphans, expired entries and
  // whatever is over the budget. Call it again when the store has changed hands or lost files: the next flush then
  // writes what RAM still has.
  void load();
  // Whether any cache has loaded the same core.
  bool is_loaded() { return core_->lock()->loaded; }
  // Reads every entry of this store in full, and deals with the broken ones as a restore would. Returns their count.
  size_t verify();

  // All that looks at tokens is for one group, since each has a tree of its own.
  GroupCache for_group(Group group);

  // As Restore::advance. On failure, what is broken leaves the cache and the sequence must be cleared.
  Result<Restore::Progress, Miss> advance(Restore& restore, Sequence& sequence, double patience);

  // Starts writing to disk, without waiting.
  void flush(Flush scope);
  // Waits for the writes, and for the removals that they allow.
  void settle();
  void expire();
  // Lets go of RAM's copies of what is on disk.
  void release_ram();
  // Removes the state of every identity, but for what requests hold, and the set-aside files. Waits for the disk.
  void clear();

  // `current` is called under the lock, so that older claims never replace newer ones. It must not call the cache.
  void set_claims(const std::function<Claims()>& current);
  // The most that one named person may pin. Known after load().
  uint64_t pin_share();
  // As in holdings.h. It stops other threads only while it copies the tree's outline.
  std::unordered_map<Hash, Holding> holdings();
  // As in removal.h.
  void remove_deleted(const Removal& removal);

  // These two are in transfer.cpp. The first gives what the chain's files that the tree lacks would take of the disk.
  uint64_t lacking_bytes(const Chain& chain);
  // With `whole`, its files are durable and join the tree. Otherwise they are removed.
  void receive(Arrival arrival, bool whole);

  // The conversations that only other identities have state for, and that were used since `since`: the latest first,
  // and at most `most`.
  std::vector<LostState> foreign_conversations(UnixTime since, size_t least_tokens, size_t most);

  // This model's, in every group, each with up to `opening_tokens` of its opening.
  std::vector<SnapshotView> snapshots(size_t opening_tokens);
  Stats stats();
  const Config& config() const { return config_; }
  Hash identity(Group group) const { return group.identity_for(config_.identity); }
  // Whether it is this model's, in any group.
  bool is_own(const Hash& other) const {
    return other == identity(Group::of(other)) || other == config_.former_identity;
  }
  store::Store& store() const { return store_; }

 private:
  friend class GroupCache;
  uint64_t index(store::Listing& listing, std::set<store::Name> expected);
  Reject reject(const store::Name& name, std::optional<store::Fault> fault);

  const std::shared_ptr<CacheCore> core_;
  const Config config_;
  store::Store& store_ = core_->store();
};

// A Cache as one group sees it. It must not outlive that.
class GroupCache {
 public:
  GroupCache(Cache& cache, Group group) : cache_(cache), group_(group), identity_(cache.identity(group)) {}

  // These four change nothing.
  Match match(TokenSpan tokens) const;
  // The ids of the snapshots that `tokens` pass, shallowest first.
  std::vector<Hash> along(TokenSpan tokens) const;
  // The position of the deepest snapshot that any other model has along `tokens`.
  size_t match_other_models(TokenSpan tokens) const;
  // Whether state along `tokens`, beyond position `start`, has gone since load() for a damaged or missing file.
  bool lost_to_damage(TokenSpan tokens, size_t start) const;

  Held hold(TokenSpan tokens);
  // For the snapshot that match() found after `tokens`, and a sequence that has the KV of the first `resident`. Null if
  // that snapshot has gone since.
  std::unique_ptr<Restore> begin_restore(TokenSpan tokens, size_t resident);
  // Gives the snapshots along `tokens` the retentions of the marks that they serve. Files are immutable, so the new
  // retentions are not stored: every request brings the marks of its whole history.
  void promote(TokenSpan tokens, std::span<const Mark> marks);
  // Records that a request for `prompt` starts from position `start`.
  Lease begin(TokenSpan prompt, size_t start);
  // Whether another identity has a deeper snapshot than `start`, which is then counted as a reject.
  bool lost_to_other_model(TokenSpan prompt, size_t start);
  // Drops the rolling snapshots along `tokens` beyond position `last`, which no request can match.
  void abandon(TokenSpan tokens, size_t last);

  // Makes the deepest snapshot along `tokens` this conversation's too. Returns its id, unless it was so already.
  std::optional<Hash> share(TokenSpan tokens, const Owner& owner);

  // In saving.cpp. Captures the state of a sequence that holds exactly `tokens`, unless there is no room for it or its
  // conversation has been deleted. It may wait for the disk.
  // Whatever throws, no entry is ever filled from a sequence that lacks some of its tokens.
  void save(TokenSpan tokens, Retention retention, Sequence& sequence, Lease& lease);

  // These two are in transfer.cpp. The first starts to write the deepest snapshot along `tokens`, if there is one.
  std::optional<Outgoing> send(TokenSpan tokens);
  // For a chain that lies along `tokens`. Nothing if the disk has no room.
  std::optional<Arrival> expect(const Chain& chain, TokenSpan tokens);

 private:
  CacheCore::Locked lock() const { return cache_.core_->lock(); }
  DiskWait try_to_save(TokenSpan tokens, Retention retention, Sequence& sequence, Lease& lease, Hold& hold);

  Cache& cache_;
  const Group group_;
  const Hash identity_;
};

inline GroupCache Cache::for_group(Group group) { return {*this, group}; }

}  // namespace hearth::cache
