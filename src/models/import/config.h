// Reads a checkpoint's configuration. Safe from any thread.
#pragma once

#include <filesystem>

#include "base/result.h"
#include "models/gguf/architecture.h"

namespace hearth::models {

struct Config {
  Architecture model;    // Without an MTP head: configs announce one also where the weights have been dropped.
  int64_t mlx_bits = 0;  // The fewest that any layer has. Zero: the weights are not quantised.
};

// Reads the folder's config.json. Fails for a model that libllama would not compute as `transformers` does.
Result<Config> read_config(const std::filesystem::path& folder);

}  // namespace hearth::models
