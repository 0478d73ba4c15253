// `hearth pull`. For the main thread.
#pragma once

#include <string>

#include "service/service.h"

namespace hearth::cli {

// Downloads and converts a model as `serve` would, and prints the path of its GGUF: of the first shard, if it is split.
Result<> pull(const std::string& model, const service::Options& options);

}  // namespace hearth::cli
