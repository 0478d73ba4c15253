// Lists the models that need no download. Safe from any thread.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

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

}  // namespace hearth::models
