// A bucket under --cache-key-file: its objects are encrypted and their names hidden, unseen by its users. Safe from any
// thread.
#pragma once

#include "io/seal.h"
#include "shared/s3/bucket.h"

namespace hearth::shared {

// Without a seal, it is the plain bucket. With one, its lists leave out what is not sealed with that key, and an object
// that has been altered is `damaged`.
std::unique_ptr<Bucket> open_bucket(Address address, std::shared_ptr<const io::Seal> seal);

}  // namespace hearth::shared
