// Gets Hearth's objects out of a bucket, and checks them. Safe from any thread.
#pragma once

#include "shared/manifest.h"
#include "shared/s3/bucket.h"

namespace hearth::shared {

Attempt<Manifest> get_manifest(Bucket& bucket, const Hash& key, const Wanted& wanted = {});

// Gives memory of exactly this size, or null for a size that the file cannot have.
using Allocate = std::function<std::shared_ptr<Buffer>(uint64_t bytes)>;

// The payload of a segment or a snapshot.
Attempt<std::shared_ptr<Buffer>> get_payload(Bucket& bucket, const store::Name& name, const Allocate& allocate,
                                             const Wanted& wanted = {});

}  // namespace hearth::shared
