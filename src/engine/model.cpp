#include "engine/model.h"

#include <cstdlib>

#include "engine/compat.h"

namespace hearth::engine {
namespace {

// Why the model's state cannot be saved as KV segments and snapshots, or nothing when it can.
const char* uncuttable(const llama_model* model) {
  if (llama_model_has_encoder(model) || llama_model_is_diffusion(model)) return "it is not a causal decoder";
  if (llama_model_n_swa(model) > 0 && llama_model_is_hybrid(model))
    return "it has both a sliding window and recurrent layers";
  if (llama_model_is_recurrent(model)) return "it has no attention layers";
  return nullptr;
}

}  // namespace

Result<std::unique_ptr<Model>> Model::load(std::span<const std::filesystem::path> files, const ModelOptions& options) {
  start_runtime(options.own_kernels);
  const Gpu gpu = options.gpu_layers == 0 || !options.weights ? Gpu{} : find_gpu();

  llama_model_params params = llama_model_default_params();
  ggml_backend_dev_t no_devices = nullptr;
  if (gpu.name.empty()) params.devices = &no_devices;
  params.n_gpu_layers = gpu.name.empty() ? 0 : options.gpu_layers;
  // A native ggml would repack the weights into layouts that our kernels do not read.
  params.use_extra_bufts = !options.own_kernels;
  params.vocab_only = !options.weights;
  compat::load_mtp(params, options.mtp);

  std::vector<const char*> paths;
  for (const auto& file : files) paths.push_back(file.c_str());
  auto watched = WeightFiles::open(files);
  HEARTH_TRY(watched);
  take_library_error();
  Handle model(llama_model_load_from_splits(paths.data(), paths.size(), params), llama_model_free);
  if (!model) return fail("cannot load {}: {}", paths[0], take_library_error());
  HEARTH_TRY(watched->check_paths());
  if (const char* reason = uncuttable(model.get())) {
    return fail("cannot serve {}: {}, so its state cannot be cut into segments for the cache", paths[0], reason);
  }
  return std::unique_ptr<Model>(new Model(std::move(*watched), std::move(model), gpu, options));
}

Model::Model(WeightFiles files, Handle model, Gpu gpu, const ModelOptions& options)
    : files_(std::move(files)),
      model_(std::move(model)),
      vocabulary_(llama_model_get_vocab(handle()), metadata("tokenizer.ggml.pre").value_or("")),
      gpu_(std::move(gpu)),
      mtp_(options.mtp) {
  if (!gpu_.name.empty()) {
    const double layers = llama_model_n_layer(handle()) + 1;  // the output counts as one
    gpu_share_ = options.gpu_layers < 0 ? 1 : std::min(1.0, options.gpu_layers / layers);
  }
  own_kernels_ = options.own_kernels && gpu_share_ < 1;
}

std::optional<std::string> Model::metadata(const char* key) const {
  const int32_t size = llama_model_meta_val_str(handle(), key, nullptr, 0);
  if (size < 0) return std::nullopt;
  std::string value(size, '\0');
  llama_model_meta_val_str(handle(), key, value.data(), size + 1);
  return value;
}

std::string Model::chat_template() const {
  const char* text = llama_model_chat_template(handle(), nullptr);
  return text == nullptr ? "" : text;
}

Result<> Model::check_mtp() const {
  // Other architectures' heads keep their state in other ways.
  if (!architecture().starts_with("qwen35") ||
      metadata((architecture() + ".nextn_predict_layers").c_str()).value_or("0") == "0") {
    return fail("this model file has no Qwen3.5 MTP head; use one that has, or --draft auto");
  }
  if (!compat::hidden_rows()) return fail("this libllama does not expose what an MTP head needs; use --draft auto");
  return {};
}

size_t Model::trained_context() const { return llama_model_n_ctx_train(handle()); }

uint64_t Model::weight_bytes() const { return llama_model_size(handle()); }

uint64_t Model::parameters() const { return llama_model_n_params(handle()); }

size_t Model::width() const { return llama_model_n_embd(handle()); }

uint64_t Model::layer_token_bytes() const {
  // libllama gives the first layer's counts, which some hybrids leave at zero.
  const int32_t heads = llama_model_n_head(handle());
  const int32_t kv_heads = llama_model_n_head_kv(handle());
  if (heads <= 0 || kv_heads <= 0) return 2 * width() * sizeof(ggml_fp16_t);
  const auto length = [&](const char* key) -> uint64_t {
    const auto stated = metadata((architecture() + key).c_str());
    return stated ? std::strtoull(stated->c_str(), nullptr, 10) : width() / heads;
  };
  return kv_heads * (length(".attention.key_length") + length(".attention.value_length")) * sizeof(ggml_fp16_t);
}

size_t Model::window() const { return llama_model_n_swa(handle()); }

bool Model::has_recurrent_layers() const { return llama_model_is_hybrid(handle()); }

}  // namespace hearth::engine
