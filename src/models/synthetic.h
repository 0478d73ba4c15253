// Models with random weights, for tests and benchmarks. Safe from any thread.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace hearth::models {

struct SyntheticOptions {
  uint64_t seed = 0;
  std::string chat_template;         // Empty: none is embedded.
  std::filesystem::path tokenizer;   // A folder with a tokenizer.json of Qwen3.5's size. Empty: a byte vocabulary.
  std::optional<float> temperature;  // For the file to recommend.
};

std::vector<std::string> synthetic_shapes();

// Whether a GGUF's `general.name` is one that `write_synthetic` gives.
bool is_synthetic_name(std::string_view name);

// Writes a GGUF with seeded random weights, atomically and in bounded memory. Its text is noise; its state sizes
// and its cost per token are those of the shape. The same arguments give the same bytes.
Result<> write_synthetic(std::string_view shape, const std::filesystem::path& out,
                         const SyntheticOptions& options = {});

}  // namespace hearth::models
