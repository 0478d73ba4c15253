// Identifies a model's weights. Safe from any thread.
#pragma once

#include "store/store.h"

namespace hearth::store {

// The hash of every byte of the files. The store remembers it by their inodes, sizes, mtimes and ctimes,
// so large weights are read only once.
Result<Hash> hash_files(std::span<const Path> files, Store& store);

}  // namespace hearth::store
