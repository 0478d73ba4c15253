// Questions about paths and the disks that hold them. Safe from any thread.
#pragma once

#include <vector>

#include "io/file.h"

namespace hearth::io {

// Follows symbolic links. What cannot be examined is not a file.
bool is_file(const Path& path);
uint64_t size_or_zero(const Path& path);

// The files in a folder and in its subfolders, two levels down, by their relative paths.
std::vector<std::string> list_files(const Path& folder);

// Neither path need exist yet.
bool on_same_disk(const Path& one, const Path& other);

// Fails if the disk that holds `path`, which need not exist yet, has less than `bytes` free.
Result<> require_space(const Path& path, uint64_t bytes);

}  // namespace hearth::io
