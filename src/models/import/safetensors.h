// Reads safetensors files. Safe from any thread.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "io/file.h"

namespace hearth::models {

// A tensor whose bytes are known to lie within its file.
struct StoredTensor {
  std::shared_ptr<const io::File> file;
  uint64_t offset = 0;
  std::string dtype;
  std::vector<int64_t> shape;  // The outermost dimension first.

  // Whether `read` can decode it: F32, F16 or BF16.
  bool is_float() const;
  // Decodes consecutive values, counted from the tensor's start. Safe from any thread.
  Result<> read(int64_t first, std::span<float> values) const;
};

using StoredTensors = std::map<std::string, StoredTensor>;

// The weight files that a folder should hold, by its index if it has one.
Result<std::vector<std::string>> weight_files(const std::filesystem::path& folder);
// The same, for a folder that is yet to get them from a repository of the files `available`.
Result<std::vector<std::string>> weight_files(const std::filesystem::path& folder,
                                              std::span<const std::string> available);

// Reads the headers of all the weight files, and no weights.
Result<StoredTensors> open_safetensors(const std::filesystem::path& folder);

}  // namespace hearth::models
