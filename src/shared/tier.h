// The shared tier: a bucket beyond the local store, through which replicas pass conversations. No fault of it fails a
// request. Safe from any thread.
#pragma once

#include "cache/cache.h"
#include "shared/catalog.h"
#include "shared/publisher.h"

namespace hearth::shared {

// What a request would like fetched.
struct FetchRequest {
  struct Place {
    Hash key;             // of a manifest that may have state
    size_t position = 0;  // up to about here
  };

  Tokens tokens;
  Group group;
  std::vector<Place> places;            // the best first
  size_t cached = 0;                    // what it has already
  std::optional<double> token_seconds;  // to compute one, where that is known
  ChainsByKey known;                    // of the manifests that have been downloaded already
};

// Its position is zero if nothing was fetched.
using Fetched = cache::Held;

class Tier {
 public:
  // The store must outlive it. `is_deleted` is asked of conversations, from any thread. It keeps up to `memory` bytes
  // of cards.
  Tier(Address address, store::Store& store, std::function<bool(const Hash&)> is_deleted, uint64_t memory);

  void publish(Publication publication);
  // Whether a publication with `once` is known to be in the bucket.
  bool has_published(const Hash& key) const {
    return turns_.has_seen(object_key(key)) || responses_.has_seen(object_key(key));
  }
  // Waits for what is being published.
  void finish();
  // Gives up a few seconds after `age` began, since a request is waiting.
  std::optional<Manifest> find(const Hash& key, const Stopwatch& age, const Wanted& wanted = {});
  // Brings state into the cache, if that is faster than computing it. In fetch.cpp.
  Fetched fetch(cache::Cache& cache, const FetchRequest& request, const Wanted& wanted);
  Counts counts() const;

  // Ask this before each write through the next two. It fails unless the bucket is known to go with the store's key.
  Attempt<> may_write(const Wanted& wanted);
  Bucket& bucket() { return *bucket_; }
  Catalog& catalog() { return catalog_; }
  // As in Publisher.
  void drop_deleted();

 private:
  Attempt<> download(cache::Chain& files, const StateLayout& layout, const Wanted& wanted);
  std::optional<double> expected_seconds(uint64_t bytes) const;
  // So that the next replica to have it puts it again.
  void discard(const std::string& key);

  store::Store& store_;
  const Address address_;
  const std::unique_ptr<Bucket> bucket_;
  std::atomic<bool> seal_matches_ = false;
  Catalog catalog_;
  Health health_;
  std::timed_mutex downloading_;  // one fetch at a time has buffers. It also guards the next two.
  double bytes_per_second_ = 0;
  Stopwatch since_measured_;
  Publisher turns_;
  Publisher responses_;  // apart, since a client cannot do without one, and they must not wait for state
};

}  // namespace hearth::shared
