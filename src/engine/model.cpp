#include "engine/model.h"

#include <cstdlib>

#include "engine/compat.h"
#include "kernels/hook.h"

namespace hearth::engine {
namespace {

// Some files state a window that libllama does not use, as EXAONE 4's small model may. To restore such a window would
// drop all the KV before it. Only a context tells: a real window's state is less than the whole.
Result<size_t> find_window(llama_model* model) {
  const size_t stated = llama_model_n_swa(model);
  if (stated == 0 || llama_model_is_hybrid(model)) return stated;
  llama_context_params params = llama_context_default_params();
  params.n_ctx = params.n_batch = params.n_ubatch = 1;
  const std::unique_ptr<llama_context, void (*)(llama_context*)> context(llama_init_from_model(model, params),
                                                                         llama_free);
  if (!context) return fail("cannot make a context: {}", take_library_error());
  const auto size = [&](llama_state_seq_flags part) { return llama_state_seq_get_size_ext(context.get(), 0, part); };
  return size(kSnapshotOnly) < size(kWhole) ? stated : 0;
}

}  // namespace

Result<std::unique_ptr<Model>> Model::load(std::span<const std::filesystem::path> files, const ModelOptions& options) {
  start_runtime(options.own_kernels);
  if (options.only_avx2) kernels::hold_to_avx2();
  const bool adapted = options.weights && !options.adapter.empty();
  std::vector all_files(files.begin(), files.end());
  if (adapted) all_files.push_back(options.adapter);
  auto watched = WeightFiles::open(all_files);
  HEARTH_TRY(watched);
  WeightTable table = options.weights ? WeightTable::read(files) : WeightTable();
  const auto placement =
      options.weights ? Placement::make(options.overrides, options.cpu_moe.value_or(0), table) : Placement();
  HEARTH_TRY(placement);
  const Gpu gpu = options.weights && (options.gpu_layers != 0 || placement->names_a_gpu()) ? find_gpu() : Gpu{};

  llama_model_params params = llama_model_default_params();
  ggml_backend_dev_t no_devices = nullptr;
  if (gpu.name.empty()) params.devices = &no_devices;
  params.n_gpu_layers = gpu.name.empty() ? 0 : options.gpu_layers;
  // A native ggml would repack the weights into layouts that our kernels do not read.
  params.use_extra_bufts = !options.own_kernels;
  params.vocab_only = !options.weights;
  compat::load_mtp(params, options.mtp);
  if (table.looked_up_bytes > 0) compat::leave_tables_on_disk(params);
  std::vector<llama_model_tensor_buft_override> overrides;
  for (const auto& [pattern, buffer] : placement->rules()) overrides.push_back({pattern.c_str(), buffer});
  if (!gpu.name.empty() && !overrides.empty()) {
    overrides.emplace_back();
    params.tensor_buft_overrides = overrides.data();
  }

  std::vector<const char*> paths;
  for (const auto& file : files) paths.push_back(file.c_str());
  take_library_error();
  Handle model(llama_model_load_from_splits(paths.data(), paths.size(), params), llama_model_free);
  if (!model) return fail("cannot load {}: {}", paths[0], take_library_error());
  if (llama_model_has_encoder(model.get()) || llama_model_is_diffusion(model.get())) {
    return fail("cannot serve {}: it does not write its text one token after another", paths[0]);
  }
  std::unique_ptr<Model> made(
      new Model(std::move(*watched), std::move(table), std::move(model), gpu, *placement, options));
  if (adapted) HEARTH_TRY(made->load_adapter(options.adapter));
  HEARTH_TRY(made->files().check_paths());
  if (!options.weights) return made;
  HEARTH_TRY(find_window(made->handle()).map([&](size_t window) { made->window_ = window; }));
  made->copying_ = made->find_copying();
  return made;
}

Result<std::unique_ptr<Model>> Model::load_without_weights(std::span<const std::filesystem::path> files,
                                                           ModelOptions options) {
  options.weights = false;
  return load(files, options);
}

Model::Model(WeightFiles files, WeightTable table, Handle model, Gpu gpu, const Placement& placement,
             const ModelOptions& options)
    : files_(std::move(files)),
      table_(std::move(table)),
      model_(std::move(model)),
      vocabulary_(llama_model_get_vocab(handle()), metadata("tokenizer.ggml.pre").value_or("")),
      gpu_(std::move(gpu)),
      mtp_(options.mtp) {
  if (!gpu_.name.empty() && options.gpu_layers != 0) {
    const int layers = llama_model_n_layer(handle()) + 1;  // the output counts as one
    const int on_gpu = options.gpu_layers < 0 ? layers : std::min(layers, options.gpu_layers);
    gpu_share_ = static_cast<double>(on_gpu) / layers;
    ram_weights_ = placement.in_ram(table_, layers - on_gpu);
  }
  own_kernels_ = options.own_kernels && !is_all_on_gpu();
}

Result<> Model::load_adapter(const std::filesystem::path& file) {
  adapter_ = llama_adapter_lora_init(handle(), file.c_str());
  if (adapter_ == nullptr) {
    return fail("cannot load the adapter {}, which must be a LoRA for this model, as a GGUF: {}", file.string(),
                take_library_error());
  }
  if (llama_adapter_get_alora_n_invocation_tokens(adapter_) > 0) {
    return fail("cannot use {}: it is an activated LoRA, which applies to only a part of each prompt", file.string());
  }
  adapter_bytes_ = WeightTable::read({&file, 1}).bytes();
  return {};
}

Result<> Model::adapt(llama_context* context) const {
  llama_adapter_lora* adapter = adapter_;
  float scale = 1;
  if (adapter == nullptr || llama_set_adapters_lora(context, &adapter, 1, &scale) == 0) return {};
  return fail("cannot apply the adapter: {}", take_library_error());
}

// libllama has no call that tells. `make test-architectures` holds these rules against each version that is allowed.
Copying Model::find_copying() const {
  // DeepSeek V4 compresses its KV in blocks. A window beside recurrent layers would need a snapshot of both.
  if (architecture().starts_with("deepseek4") || (window() > 0 && has_recurrent_layers())) return Copying::none;
  // An indexer beside recurrent layers, as in qwen4exp, pools the keys of neighbouring tokens.
  const bool has_indexer = stated_number("attention.indexer.key_length") > 0U;
  return has_indexer && has_recurrent_layers() ? Copying::whole_sequences : Copying::ranges;
}

std::optional<std::string> Model::metadata(const char* key) const {
  const int32_t size = llama_model_meta_val_str(handle(), key, nullptr, 0);
  if (size < 0) return std::nullopt;
  std::string value(size, '\0');
  llama_model_meta_val_str(handle(), key, value.data(), size + 1);
  return value;
}

std::optional<uint64_t> Model::stated_number(const std::string& key) const {
  const auto text = metadata((architecture() + '.' + key).c_str());
  return text ? std::optional<uint64_t>(std::strtoull(text->c_str(), nullptr, 10)) : std::nullopt;
}

std::string Model::chat_template() const {
  const char* text = llama_model_chat_template(handle(), nullptr);
  return text == nullptr ? "" : text;
}

Result<> Model::check_mtp() const {
  // Other architectures' heads keep their state in other ways.
  if (!architecture().starts_with("qwen35") || stated_number("nextn_predict_layers").value_or(0) == 0) {
    return fail("this model file has no Qwen3.5 MTP head; use one that has, or --draft auto");
  }
  if (!compat::hidden_rows()) return fail("this libllama does not expose what an MTP head needs; use --draft auto");
  return {};
}

size_t Model::trained_context() const { return llama_model_n_ctx_train(handle()); }

uint64_t Model::weight_bytes() const { return llama_model_size(handle()) - table_.looked_up_bytes + adapter_bytes_; }

uint64_t Model::parameters() const { return llama_model_n_params(handle()); }

size_t Model::width() const { return llama_model_n_embd(handle()); }

uint64_t Model::layer_token_bytes() const {
  // libllama gives the first layer's counts, which some hybrids leave at zero.
  const int32_t heads = llama_model_n_head(handle());
  const int32_t kv_heads = llama_model_n_head_kv(handle());
  if (heads <= 0 || kv_heads <= 0) return 2 * width() * sizeof(ggml_fp16_t);
  const auto length = [&](const char* key) { return stated_number(key).value_or(width() / heads); };
  return kv_heads * (length("attention.key_length") + length("attention.value_length")) * sizeof(ggml_fp16_t);
}

bool Model::has_recurrent_layers() const {
  return llama_model_is_hybrid(handle()) || llama_model_is_recurrent(handle());
}

bool Model::has_attention_layers() const { return !llama_model_is_recurrent(handle()); }

}  // namespace hearth::engine
