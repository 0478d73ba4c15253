// A model's weights and metadata. Safe from any thread.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "engine/placement.h"
#include "engine/runtime.h"
#include "engine/vocabulary.h"
#include "engine/weight_files.h"

struct llama_adapter_lora;
struct llama_context;
struct llama_model;

namespace hearth::engine {

struct ModelOptions {
  int gpu_layers = -1;  // negative: all of them, where there is a GPU
  bool own_kernels = true;
  bool mtp = false;            // its contexts may run the file's MTP head beside the model
  bool weights = true;         // see load_without_weights
  std::optional<int> cpu_moe;  // the experts of this many layers, from the first, stay in RAM
  std::vector<TensorOverride> overrides;
  bool only_avx2 = false;         // holds Hearth's kernels to it, for every model of the process
  std::filesystem::path adapter;  // a LoRA; empty for none
};

// What libllama can do with a sequence's state. Asked for more, it aborts the process.
enum class Copying {
  ranges,           // copy the KV of any range of positions
  whole_sequences,  // copy all of it, and cut the copy afterwards
  none,             // only append to it
};

// Loaded weights. Immutable.
class Model {
 public:
  // `files` are the shards of one GGUF, in order.
  static Result<std::unique_ptr<Model>> load(std::span<const std::filesystem::path> files, const ModelOptions& options);

  // Only the vocabulary and the metadata, with which no context can be made.
  static Result<std::unique_ptr<Model>> load_without_weights(std::span<const std::filesystem::path> files,
                                                             ModelOptions options);

  // With the adapter's.
  const WeightFiles& files() const { return files_; }
  const Vocabulary& vocabulary() const { return vocabulary_; }
  std::optional<std::string> metadata(const char* key) const;
  std::string architecture() const { return metadata("general.architecture").value_or(""); }
  // One of the architecture's own keys, such as "context_length". It needs no weights.
  std::optional<uint64_t> stated_number(const std::string& key) const;
  // Empty when the file has none.
  std::string chat_template() const;

  size_t trained_context() const;
  // Whether it has a row for each position, and so cannot go beyond trained_context() at all.
  bool has_learned_positions() const { return table_.has("position_embd.weight"); }
  const WeightTable& table() const { return table_; }
  // Those that must be in memory.
  uint64_t weight_bytes() const;
  uint64_t parameters() const;
  // The length of a hidden row.
  size_t width() const;
  // One token's KV in one attention layer, in half precision.
  uint64_t layer_token_bytes() const;
  bool has_recurrent_layers() const;
  bool has_attention_layers() const;
  Copying copying() const { return copying_; }
  // The tokens that its sliding-window layers see. Zero if it has none.
  size_t window() const { return window_; }
  // The GPU as it was before the weights went there. Its name is empty when the model is all on the CPU.
  const Gpu& gpu() const { return gpu_; }
  // The part of the layers that is on the GPU, from 0 to 1.
  double gpu_share() const { return gpu_share_; }
  const RamWeights& ram_weights() const { return ram_weights_; }
  bool is_all_on_gpu() const { return gpu_share_ == 1 && ram_weights_.bytes == 0; }
  bool uses_own_kernels() const { return own_kernels_; }
  bool uses_mtp() const { return mtp_; }
  // Says why not, unless the file has an MTP head that this libllama can run.
  Result<> check_mtp() const;

  // Gives a new context of this model its adapter, if there is one.
  Result<> adapt(llama_context* context) const;

  llama_model* handle() const { return model_.get(); }

 private:
  using Handle = std::unique_ptr<llama_model, void (*)(llama_model*)>;
  Model(WeightFiles files, WeightTable table, Handle model, Gpu gpu, const Placement& placement,
        const ModelOptions& options);
  Copying find_copying() const;
  Result<> load_adapter(const std::filesystem::path& file);

  WeightFiles files_;
  WeightTable table_;
  Handle model_;
  llama_adapter_lora* adapter_ = nullptr;  // the model owns it
  uint64_t adapter_bytes_ = 0;
  Vocabulary vocabulary_;
  Gpu gpu_;
  double gpu_share_ = 0;
  RamWeights ram_weights_;
  size_t window_ = 0;
  Copying copying_ = Copying::ranges;
  bool own_kernels_ = false;
  bool mtp_;
};

}  // namespace hearth::engine
