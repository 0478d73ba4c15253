// Checks and prunes a bucket. Replicas may be using it: at worst, one of them computes what was removed. For one
// thread.
#pragma once

#include "shared/inventory.h"

namespace hearth::shared {

// Reads every object, and removes the damaged ones and the manifests that are not whole. Returns how many it removed.
Attempt<size_t> verify(Bucket& bucket, const Inventory& inventory);

// Keeps the manifests of pinned conversations, and the newest others that were published since `since` and fit in
// `capacity`. With a `since` of INT64_MAX it keeps nothing at all. Returns the bytes removed.
Attempt<uint64_t> prune(Bucket& bucket, const Inventory& inventory, UnixTime since, uint64_t capacity);

// Puts, gets, lists and removes an object of this size. Returns the seconds of the first two.
Attempt<std::pair<double, double>> probe_bucket(Bucket& bucket, uint64_t bytes);

}  // namespace hearth::shared
