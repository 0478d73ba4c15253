// Notices when a model's files change under it. Safe from any thread.
#pragma once

#include <sys/stat.h>

#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "base/result.h"

namespace hearth::engine {

// The files as they were just before libllama read them. They are held open, so that they can be watched under any
// name.
class WeightFiles {
 public:
  static Result<WeightFiles> open(std::span<const std::filesystem::path> paths);

  // Fails unless each path still names the same file, untouched. Only then is a hash of the paths that of the weights.
  Result<> check_paths() const;
  // Fails once a file has been written to. The weights are mapped from it, so they have changed as well. A file that
  // was only renamed, removed or replaced by another keeps its bytes, and passes.
  Result<> check_contents() const;

 private:
  struct File {
    std::filesystem::path path;
    std::shared_ptr<std::FILE> handle;
    struct stat status{};
  };

  std::vector<File> files_;
};

}  // namespace hearth::engine
