// The journal's entries as files of the store: which it keeps within its budget, and the tables that find them. The
// Journal is its only user, and guards it with a mutex.
#pragma once

#include <list>
#include <unordered_map>
#include <unordered_set>

#include "chat/journal/entry.h"
#include "store/store.h"

namespace hearth::chat {

// What an entry can be looked up by.
enum class By {
  conversation,  // all but a tombstone
  pin,           // its conversation, as for the next three
  tombstone,
  share,
  rewarm,
  history,        // Exchange::history
  parent,         // Exchange::parent
  reply,          // reply_key()
  reply_meaning,  // of a complete reply
  sampled_after,  // Exchange::key, where the reply has tokens
  author,         // Caller::author(), likewise
  turn,           // StoredTurn::key
  origin,         // a turn's parent, and its identity
  preamble,       // StoredPreamble::hash
  verdict,        // Verdict::key
  response,       // StoredResponse::key
  item,           // StoredResponse::Item::key
};

// A reply that broke off may come back shorter, so it is filed under a meaning of zero.
Hash reply_key(size_t replies_before, const Hash& meaning);

class JournalFiles {
 public:
  struct File {
    const Exchange* exchange() const { return std::get_if<Exchange>(entry.get()); }

    Hash id;
    std::shared_ptr<const Entry> entry;
    uint64_t sequence = 0;  // orders the files by their age
    uint64_t cost = 0;
    UnixTime used = 0;
    UnixTime marked = 0;         // the use that the store knows of
    bool live = false;           // it continues another entry, or one continues it
    std::vector<Hash> replaces;  // files of an earlier format, which go once this one is durable
  };
  using Handle = std::list<File>::iterator;

  // A file, and which of its turns, preambles, verdicts or items is meant. An exchange's reply follows its last turn.
  struct Place {
    Handle file;
    size_t index = 0;
  };

  // It takes at most `capacity` bytes of the store, which must outlive it. The pins of one named person keep at most
  // `pin_share` of those.
  JournalFiles(store::Store& store, uint64_t capacity, uint64_t pin_share)
      : store_(store), capacity_(capacity), pin_share_(pin_share) {}

  std::optional<Handle> find(const Hash& id) const;
  // Oldest first. The span lasts until the next change.
  std::span<const Place> find(By by, const Hash& key) const;
  std::vector<Hash> keys(By by) const;
  // The one used longest ago first.
  const std::list<File>& by_use() const { return files_; }
  size_t size() const { return files_.size(); }
  uint64_t pin_share() const { return pin_share_; }
  uint64_t bytes() const { return bytes_; }

  // Adds a new entry, in the place of one with its id, and starts to write it. Nothing is added to a deleted
  // conversation.
  void add(Entry entry);
  // Takes in what the store holds, oldest use first. A file with `replaces` is not on disk yet.
  void load(std::vector<File> found);
  // Puts a file last in the line for eviction and expiry.
  void use(Handle file, UnixTime now);
  // Works out whether a file, and the one that it continues, are live.
  void link(File& file);
  void erase(Handle file);
  // All but the tombstones.
  void clear();
  // Notes the writes that have ended, starts up to `most` that are due, and removes what has expired. Returns how many
  // it started.
  size_t tend(size_t most);

 private:
  using Table = std::unordered_map<Hash, std::vector<Place>>;

  std::optional<Handle> insert(File file, size_t entry_bytes);
  void forget(Handle file);
  bool is_pinned(const File& file) const { return !find(By::pin, conversation_of(*file.entry)).empty(); }
  std::unordered_set<Hash> protected_threads() const;
  void make_room();
  void expire();
  std::future<bool> write(const File& file, ByteSpan entry);

  store::Store& store_;
  const uint64_t capacity_;
  const uint64_t pin_share_;
  std::list<File> files_;  // the one used longest ago first
  std::unordered_map<Hash, Handle> by_id_;
  std::array<Table, static_cast<size_t>(By::item) + 1> tables_;
  std::unordered_map<Hash, std::future<bool>> unsaved_;  // the future is valid while a write is under way
  uint64_t bytes_ = 0;
  uint64_t live_bytes_ = 0;
  uint64_t sequence_ = 0;
};

}  // namespace hearth::chat
