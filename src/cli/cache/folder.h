// `hearth cache`, on the local folder. For the main thread.
#pragma once

#include "store/store.h"

namespace hearth::cli {

enum class CacheAction { ls, verify, prune, clear };

// Such as "5 min ago".
std::string format_age(int64_t seconds);

// `ls` and `verify` also work beside a running server, and then change nothing.
Result<> tend_cache(CacheAction action, store::Options options);

}  // namespace hearth::cli
