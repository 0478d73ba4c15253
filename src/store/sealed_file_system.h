// A disk on which a store's files are encrypted and their names hidden, unseen by the Store. Safe from any thread.
#pragma once

#include "io/file_system.h"
#include "io/seal.h"

namespace hearth::store {

// What a read gives for a file that has been changed, cut or renamed.
inline constexpr std::errc kAltered = std::errc::bad_message;

// `disk` must outlive it. Store files that are not sealed with this key are left out of its lists.
std::unique_ptr<io::FileSystem> seal_file_system(io::FileSystem& disk, std::shared_ptr<const io::Seal> seal);

}  // namespace hearth::store
