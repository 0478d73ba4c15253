// Lists, checks and prunes a bucket. Replicas may be using it: at worst, one of them computes what was removed. For one
// thread.
#pragma once

#include <map>

#include "shared/download.h"

namespace hearth::shared {

struct Inventory {
  struct Entry {
    Object object;
    bool sound = false;
    Hash conversation;  // zero for a shared prefix
    std::string person;
    uint64_t tokens = 0;
    std::vector<std::string> state;  // the keys of the objects that it names
  };

  // Reads every manifest. Objects under other names are not Hearth's, and are left out.
  static Attempt<Inventory> take(Bucket& bucket);
  uint64_t bytes() const;

  std::vector<Entry> manifests;  // newest first
  std::map<std::string, Object> state;
};

// Reads every object, and removes the damaged ones and the manifests that are not whole. Returns how many it removed.
Attempt<size_t> verify(Bucket& bucket, const Inventory& inventory);

// Keeps the newest manifests that were published since `since` and fit in `capacity`. Returns the bytes removed.
Attempt<uint64_t> prune(Bucket& bucket, const Inventory& inventory, UnixTime since, uint64_t capacity);

// Puts, gets, lists and removes an object of this size. Returns the seconds of the first two.
Attempt<std::pair<double, double>> probe_bucket(Bucket& bucket, uint64_t bytes);

}  // namespace hearth::shared
