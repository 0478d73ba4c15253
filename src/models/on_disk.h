// Lists the models that need no download. Safe from any thread.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/result.h"

namespace hearth::models {

struct StoredModel {
  std::string name;            // What `resolve` takes for it.
  std::string format;          // "gguf", "safetensors" or "converted".
  std::filesystem::path path;  // The first shard, or the folder of the safetensors.
  uint64_t bytes = 0;
};

// The whole models in the hub's cache, less safetensors that cannot be converted, and then the conversions.
// Makes no request and changes nothing.
std::vector<StoredModel> models_on_disk();

// Deletes the one model on disk that has this name, repository or alias. What it was converted from, or to, is another.
Result<StoredModel> remove_model(std::string_view name);

}  // namespace hearth::models
