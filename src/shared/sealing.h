// Whether a bucket goes with a key, and how one that has none is sealed. A sealed bucket has one plain object, which
// says so. Safe from any thread.
#pragma once

#include "shared/sealed_bucket.h"

namespace hearth::shared {

// Why the bucket must not be used with this seal, which may be null. Nothing if it may. An empty bucket takes the key.
Attempt<std::optional<std::string>> find_seal_mismatch(const Address& address, const io::Seal* seal,
                                                       const Wanted& wanted);

// Encrypts each object that is not sealed, and returns their number. After a kill, it goes on where it was.
Attempt<size_t> seal_bucket(const Address& address, const std::shared_ptr<const io::Seal>& seal);

// For a bucket that has been cleared.
Attempt<> unmark_sealed(const Address& address);

}  // namespace hearth::shared
