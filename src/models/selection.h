// Chooses among the files of a folder or a repository. Safe from any thread.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace hearth::models {

// The files of one model, by their paths within a folder or a repository.
struct Selection {
  bool is_gguf = false;
  // GGUF shards in order; or the description of a safetensors model, which in turn names the weight files.
  std::vector<std::string> files;
};

// Picks from `names` the GGUF that `quant` asks for, or else safetensors that can be converted to it. An error reads
// well after the name of the place that holds the files.
Result<Selection> select_model(std::span<const std::string> names, std::string_view quant);

}  // namespace hearth::models
