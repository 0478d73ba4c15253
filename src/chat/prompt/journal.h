// The journal, and the records that it holds. Safe from any thread.
#pragma once

#include <list>
#include <map>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "base/tokens.h"
#include "chat/conversation.h"
#include "store/store.h"

namespace hearth::chat {

// Where a turn stood in its conversation, so that a changed history can be traced to the one that it replaces.
struct Origin {
  Hash parent;             // the key before it
  Hash identity;           // of its own meaning, whatever came before; zero when it has no origin
  uint32_t depth = 0;      // the turns before it
  uint32_t tools_end = 0;  // as in Turn
  Role role = Role::user;
};

// One thing that the journal knows. docs/store-format.md gives the key and the link of each kind.
struct Record {
  // The values are stored.
  enum class Kind : uint8_t {
    turn,      // the tokens of a whole turn, under a hash chained over the meaning of the conversation so far
    sampled,   // a reply's tokens alone, to match one that comes back cut or changed
    preamble,  // the system texts and tools that the model saw
    note,      // the stabiliser's note, from a release that wrote no `request` records
    item,      // these two hold transcripts
    transcript,
    request,       // a PastRequest
    owner,         // only in files, where it gives the owner of the records after it
    input,         // the messages to which a reply was sampled, as the model saw them
    verdict,       // whether the stabiliser keeps an input that the client has rewritten
    conversation,  // says whose the other records of its file are, and may hold an About
    pin,           // its conversation is never evicted
  };

  bool has_origin() const { return origin.identity != Hash(); }

  Kind kind = Kind::turn;
  Hash key;
  Hash link;  // to another record; for a reply's turn, the hash of its reasoning
  bool thinking = false;
  bool interrupted = false;
  bool unanswered = false;  // a turn whose request had got no reply, so that the model may never have seen it
  Tokens tokens;
  std::string text;
  Origin origin;  // of a turn, or of a sampled reply that has no turn; stored in place of the text
  Hash owner;     // the request or reply that it came from, if only its own conversation may use it
  std::shared_ptr<const Record> request;  // the `request` record of the same file, if there is one; not stored
};

using Records = std::vector<std::shared_ptr<const Record>>;

// The part of a store of this capacity that is the journal's.
uint64_t journal_share(uint64_t store_capacity);

// The exact tokens that the model saw or wrote, turn by turn, in memory and in the store. When it is full,
// one-off requests go before conversations that have come back, and each kind by age. Safe from any thread. The store
// must outlive it.
class Journal {
 public:
  // It takes at most `capacity` bytes of the store, and twice that of memory.
  Journal(store::Store& store, uint64_t capacity) : store_(store), capacity_(capacity) {}

  // Adds what the store has, and removes what has expired.
  void load();
  // Newest first. Counts as a use of those that it returns. `wanted` must not call the journal.
  Records find(Record::Kind kind, const Hash& key, const std::function<bool(const Record&)>& wanted = {});
  // Newest first. This and the next three do not count as a use.
  Records peek_all(Record::Kind kind, const Hash& key) const;
  // The newest, or null.
  std::shared_ptr<const Record> peek(Record::Kind kind, const Hash& key) const;
  // Whether it holds a sampled reply from a release that gave records no owner.
  bool has_unowned_replies() const;
  // The newest `most` records whose origin has this parent or this identity.
  Records related(const Hash& hash, size_t most) const;
  // The records of one request, which become one file. `continues` is the key of the prompt before the last reply
  // in its history, or zero if there is none. Returns an id, by which a later call can have these records replaced.
  Hash add(std::vector<Record> records, const Hash& continues, const Hash& replaces = {});
  // What another machine's journal needs to continue a conversation: the files of its requests, oldest first, and the
  // turns and preambles under these keys that it shares with others.
  std::vector<Bytes> pack(const Hash& conversation, std::span<const Hash> keys) const;
  // Adds one of those. False if it was known.
  bool unpack(ByteSpan packed);
  // Each file of a conversation, oldest first.
  struct File {
    Hash conversation;
    Records records;
    uint64_t bytes = 0;
    UnixTime used = 0;
  };
  std::vector<File> files() const;
  std::unordered_set<Hash> pinned() const;
  // Removes a conversation's files: all of them, or those that have a record of this kind.
  void forget(const Hash& conversation, std::optional<Record::Kind> with = {});
  // Writes again what could not be written, and removes what has expired.
  void tend();
  // Forgets every record, and removes its file.
  void clear();

  uint64_t bytes() const;

 private:
  struct Batch {
    store::Name name;
    Records records;
    uint64_t sequence = 0;
    Hash continues;
    Hash conversation;
    bool live = false;  // it continues a request that the journal knows, or one continues it
    uint64_t cost = 0;
    UnixTime used = 0;
    UnixTime marked = 0;  // the use that the store knows of
    bool saved = false;
    std::future<bool> write;
  };
  using Batches = std::list<Batch>;

  Batch* insert(Batch made, std::vector<Record> records, size_t label_bytes);
  // Oldest first.
  std::vector<Batches::iterator> batches_of(const Hash& conversation) const;
  void link(Batch& batch);
  bool is_pinned(const Batch& batch) const { return pinned_.contains(batch.conversation); }
  void make_room();
  void expire();
  void write(Batch& batch);
  void erase(Batches::iterator batch);

  store::Store& store_;
  const uint64_t capacity_;
  mutable std::mutex mutex_;
  Batches batches_;  // the one used longest ago first
  std::unordered_map<Hash, Batches::iterator> by_name_;
  std::unordered_multimap<Hash, std::pair<Batches::iterator, size_t>> by_key_;
  // By a parent or an identity, then by the batch's sequence and the place in it.
  std::map<std::tuple<Hash, uint64_t, size_t>, std::shared_ptr<const Record>, std::greater<>> by_origin_;
  std::unordered_multiset<Hash> pinned_;
  uint64_t bytes_ = 0;
  uint64_t live_bytes_ = 0;
  uint64_t sequence_ = 0;
  size_t unowned_replies_ = 0;
};

}  // namespace hearth::chat
