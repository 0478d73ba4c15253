// Gets Hearth's objects out of a bucket, and checks them. Safe from any thread.
#pragma once

#include "shared/manifest.h"
#include "shared/s3/bucket.h"

namespace hearth::shared {

// One of over `most` bytes is `damaged`.
Attempt<Bytes> get_bytes(Bucket& bucket, const std::string& key, uint64_t most, const Wanted& wanted);
Attempt<Manifest> get_manifest(Bucket& bucket, const std::string& key, const Wanted& wanted);
// Gives each to `take`, one at a time and in no order. It leaves out those that have gone, and gives nothing for one
// that is damaged.
Attempt<> get_manifests(Bucket& bucket, std::span<const Object> objects, const Wanted& wanted,
                        const std::function<void(const Object&, std::optional<Manifest>)>& take);
// The label of a segment or a snapshot, without its payload.
Attempt<Bytes> get_label(Bucket& bucket, const store::Name& name, const Wanted& wanted);

// Gives memory of exactly this size, or null for a size that the file cannot have.
using Allocate = std::function<std::shared_ptr<Buffer>(uint64_t bytes)>;

// The payload of a segment or a snapshot.
Attempt<std::shared_ptr<Buffer>> get_payload(Bucket& bucket, const store::Name& name, const Allocate& allocate,
                                             const Wanted& wanted = {});

}  // namespace hearth::shared
