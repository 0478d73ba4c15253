// `hearth cache --shared-cache`. For the main thread.
#pragma once

#include "cli/cache/folder.h"
#include "shared/s3/address.h"

namespace hearth::cli {

// `limits` gives the key, and the size and the age for a prune. Replicas may be running, but not for `seal`.
Result<> tend_bucket(CacheAction action, const shared::Address& address, const store::Options& limits);

}  // namespace hearth::cli
