#include "models/gguf/header.h"

#include <ggml-cpp.h>

#include <algorithm>

namespace hearth::models {
namespace {

// Far above any real model's counts, and low enough that their products cannot overflow.
constexpr int64_t kMostCount = 4096;

}  // namespace

Result<Architecture> read_state_shape(const std::filesystem::path& gguf) {
  const gguf_context_ptr header(gguf_init_from_file(gguf.c_str(), {.no_alloc = true}));
  if (!header) return fail("its GGUF header cannot be read");
  const auto find = [&](const std::string& key, gguf_type type) {
    const int64_t id = gguf_find_key(header.get(), key.c_str());
    return id >= 0 && gguf_get_kv_type(header.get(), id) == type ? id : -1;
  };
  const int64_t name_id = find("general.architecture", GGUF_TYPE_STRING);
  const std::string name = name_id < 0 ? "" : gguf_get_val_str(header.get(), name_id);
  const auto number = [&](const char* key, int64_t otherwise = 0) -> int64_t {
    const int64_t id = find(name + "." + key, GGUF_TYPE_UINT32);
    return id < 0 ? otherwise : gguf_get_val_u32(header.get(), id);
  };

  Architecture model{.family = name.starts_with("qwen35") ? Family::qwen35 : Family::llama};
  model.layers = number("block_count") - number("nextn_predict_layers");
  model.has_mtp = number("nextn_predict_layers") > 0;
  model.context = number("context_length");
  model.width = number("embedding_length");
  const int64_t tokens = find("tokenizer.ggml.tokens", GGUF_TYPE_ARRAY);
  model.vocabulary = tokens < 0 ? 0 : static_cast<int64_t>(gguf_get_arr_n(header.get(), tokens));
  model.kv_heads = number("attention.head_count_kv");
  const int64_t heads = number("attention.head_count");
  model.head_dim = number("attention.key_length", heads > 0 ? model.width / heads : 0);
  std::vector<int64_t> counts = {model.layers, model.kv_heads, model.head_dim};
  if (model.family == Family::qwen35) {
    counts.insert(counts.end(),
                  {model.key_heads = number("ssm.group_count"), model.value_heads = number("ssm.time_step_rank"),
                   model.state_dim = number("ssm.state_size"), model.conv_kernel = number("ssm.conv_kernel"),
                   model.attention_interval = number("full_attention_interval", model.attention_interval)});
  }
  const auto is_sane = [](int64_t count) { return count > 0 && count <= kMostCount; };
  const bool is_other_hybrid = model.family != Family::qwen35 && number("ssm.state_size") > 0;
  if (model.context == 0 || is_other_hybrid || !std::ranges::all_of(counts, is_sane)) {
    return fail("its GGUF header does not give the size of its state");
  }
  return model;
}

bool is_embedding_model(const std::filesystem::path& gguf) {
  const gguf_context_ptr file(gguf_init_from_file(gguf.c_str(), {.no_alloc = true}));
  for (int64_t key = 0; file && key < gguf_get_n_kv(file.get()); ++key) {
    if (!std::string_view(gguf_get_key(file.get(), key)).ends_with(".pooling_type")) continue;
    return gguf_get_kv_type(file.get(), key) == GGUF_TYPE_UINT32 && gguf_get_val_u32(file.get(), key) > 0;
  }
  return false;
}

}  // namespace hearth::models
