// Downloads that resume, and are checked. Safe from any thread.
#pragma once

#include <filesystem>

#include "base/result.h"
#include "io/file.h"
#include "models/hub/client.h"

namespace hearth::models {

// Makes `to` a verified copy of the file. What arrived before a failure or a kill stays at `partial_path(to)`, and
// the next call goes on from there.
Result<> download(const Revision& revision, const HubFile& file, const std::filesystem::path& to);

// Fills `to` with the first `bytes` of the file, or a little more, or all of a shorter one. No checksum covers a part.
Result<> download_start(const Revision& revision, const HubFile& file, uint64_t bytes, const io::File& to);

inline std::filesystem::path partial_path(const std::filesystem::path& to) { return to.string() + ".incomplete"; }

}  // namespace hearth::models
