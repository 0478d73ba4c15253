#pragma once

#include <string>

#include "scheduler/service.h"

namespace hearth::cli {

// Downloads and converts a model as `serve` would, and prints the path of its GGUF: of the first shard, if it is split.
Result<> pull(const std::string& model, const scheduler::Options& options);

}  // namespace hearth::cli
