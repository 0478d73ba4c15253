// Puts turns into the bucket, one after another, on a thread of its own. State goes straight from the store's files.
// Safe from any thread.
#pragma once

#include <condition_variable>
#include <list>
#include <thread>

#include "shared/health.h"
#include "shared/manifest.h"

namespace hearth::shared {

struct Publication {
  std::vector<Hash> keys;
  Manifest manifest;
  std::function<std::vector<Bytes>()> journal;  // if set, it is called on the publisher's thread
  std::vector<cache::Hold> holds;               // that keep the files of its chains
  Hash source;                                  // the conversation with whose deletion it is dropped
  bool is_turn = false;                         // it replaces the earlier turns of that conversation
  PersonId person = PersonId::anyone();
  std::function<std::vector<Bytes>()> card;  // the text of a turn's card, which is got as `journal` is
  bool once = false;                         // its key always has the same content
};

class Publisher {
 public:
  // All of it must outlive the Publisher, on whose thread the functions are called.
  struct Parts {
    Bucket& bucket;
    store::Store& store;
    Health& health;
    std::function<Attempt<>(const Wanted&)> may_write;
    std::function<bool(const Hash&)> is_deleted;
  };

  explicit Publisher(Parts parts);
  // Publishes what is waiting, unless the store fails.
  ~Publisher();

  void add(Publication publication);
  // Waits until nothing is waiting, or the store has failed once more.
  void finish();
  // Returns once nothing of a deleted conversation is on its way up. It no longer trusts what it has seen of the
  // bucket.
  void drop_deleted();
  // The bucket has turned out not to have this.
  void forget(const std::string& key);
  // Whether the bucket had this a moment ago.
  bool has_seen(const std::string& key) const;
  size_t pending() const;

 private:
  void work();
  Attempt<> publish(Publication& publication);
  Attempt<bool> is_there(const std::string& key);
  void remember(const std::string& key);
  void retire_older(const Publication& publication);

  Bucket& bucket_;
  store::Store& store_;
  Health& health_;
  const std::function<Attempt<>(const Wanted&)> may_write_;
  const std::function<bool(const Hash&)> is_deleted_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Publication> waiting_;
  bool busy_ = false;
  Hash busy_with_;  // the source of the publication under way
  bool hurried_ = false;
  bool closing_ = false;
  uint64_t failures_ = 0;
  std::unordered_map<std::string, Stopwatch> seen_;  // objects that were in the bucket a moment ago
  // By conversation, the manifests and snapshots of its last publications. Only the thread uses it.
  std::unordered_map<Hash, std::deque<std::vector<std::string>>> series_;
  std::thread thread_;
};

}  // namespace hearth::shared
