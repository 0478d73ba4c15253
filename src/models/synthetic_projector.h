// A vision projector with random weights, of Qwen3.5's kind. Safe from any thread.
#pragma once

#include <filesystem>

#include "base/result.h"

namespace hearth::models {

// For a model whose hidden rows have `width` values. A cell covers 32 by 32 pixels, as in the real one.
Result<> write_synthetic_projector(const std::filesystem::path& out, int64_t width, uint64_t seed);

}  // namespace hearth::models
