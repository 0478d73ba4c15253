// A model's weights and metadata. Safe from any thread.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "engine/runtime.h"
#include "engine/vocabulary.h"
#include "engine/weight_files.h"

struct llama_model;

namespace hearth::engine {

struct ModelOptions {
  int gpu_layers = -1;  // negative: all of them, where there is a GPU
  bool own_kernels = true;
  bool mtp = false;     // its contexts may run the file's MTP head beside the model
  bool weights = true;  // false: only the vocabulary and the metadata, with which no context can be made
};

// Loaded weights. Immutable.
class Model {
 public:
  // `files` are the shards of one GGUF, in order.
  static Result<std::unique_ptr<Model>> load(std::span<const std::filesystem::path> files, const ModelOptions& options);

  const WeightFiles& files() const { return files_; }
  const Vocabulary& vocabulary() const { return vocabulary_; }
  std::optional<std::string> metadata(const char* key) const;
  std::string architecture() const { return metadata("general.architecture").value_or(""); }
  // Empty when the file has none.
  std::string chat_template() const;

  size_t trained_context() const;
  uint64_t weight_bytes() const;
  uint64_t parameters() const;
  // The length of a hidden row.
  size_t width() const;
  // One token's KV in one attention layer, in half precision.
  uint64_t layer_token_bytes() const;
  bool has_recurrent_layers() const;
  // The tokens that its sliding-window layers see. Zero if it has none.
  size_t window() const;
  // The GPU as it was before the weights went there. Its name is empty when the model is all on the CPU.
  const Gpu& gpu() const { return gpu_; }
  // The part of the layers that is on the GPU, from 0 to 1.
  double gpu_share() const { return gpu_share_; }
  bool uses_own_kernels() const { return own_kernels_; }
  bool uses_mtp() const { return mtp_; }
  // Says why not, unless the file has an MTP head that this libllama can run.
  Result<> check_mtp() const;

  llama_model* handle() const { return model_.get(); }

 private:
  using Handle = std::unique_ptr<llama_model, void (*)(llama_model*)>;
  Model(WeightFiles files, Handle model, Gpu gpu, const ModelOptions& options);

  WeightFiles files_;
  Handle model_;
  Vocabulary vocabulary_;
  Gpu gpu_;
  double gpu_share_ = 0;
  bool own_kernels_ = false;
  bool mtp_;
};

}  // namespace hearth::engine
