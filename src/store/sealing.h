// Whether a store goes with a key, and how one that has none is sealed. Safe from any thread.
#pragma once

#include "store/store.h"

namespace hearth::store {

// Fails, having changed nothing, unless the folder's files are sealed as the options say.
Result<> check_seal(const Options& options);

// Encrypts each file that is not sealed, and returns their number. After a kill, it goes on where it was.
Result<size_t> seal_store(Options options);

}  // namespace hearth::store
