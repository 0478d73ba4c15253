// Measurements of the disk and of this process. For the main thread.
#pragma once

#include <filesystem>

#include "cli/doctor/findings.h"
#include "store/store.h"

namespace hearth::cli {

// A name that is free, in the cache's folder or else in the nearest one above it that exists.
std::filesystem::path scratch_folder_for(const std::filesystem::path& cache_dir);

// What the cache may take of its disk, with what it holds already. Fails if it could not be written. Changes nothing.
Result<uint64_t> room_for_cache(const store::Options& options, const std::filesystem::path& scratch);

// Durable writes, and reads that bypass the system's cache.
Result<DiskSpeed> time_disk(const std::filesystem::path& scratch);

// Without mapped files, since a model's weights are paged in as they are needed.
Result<uint64_t> memory_in_use();

}  // namespace hearth::cli
