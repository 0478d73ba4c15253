#include "models/synthetic_projector.h"

#include <array>
#include <cstring>

#include "base/hash.h"
#include "models/gguf/writer.h"
#include "models/random.h"

namespace hearth::models {

Result<> write_synthetic_projector(const std::filesystem::path& out, int64_t width, uint64_t seed) {
  constexpr int64_t kInner = 64;
  constexpr int64_t kPatch = 16;
  constexpr int64_t kPatchesASide = 8;
  constexpr int64_t kMerged = 4 * kInner;
  GgufWriter writer;
  writer.set_string("general.architecture", "clip");
  writer.set_string("clip.projector_type", "qwen3vl_merger");
  writer.set_bool("clip.has_vision_encoder", true);
  writer.set_bool("clip.use_gelu", true);
  for (const auto& [key, value] :
       std::initializer_list<std::pair<std::string, int64_t>>{{"embedding_length", kInner},
                                                              {"feed_forward_length", 2 * kInner},
                                                              {"block_count", 1},
                                                              {"projection_dim", width},
                                                              {"attention.head_count", 1},
                                                              {"patch_size", kPatch},
                                                              {"image_size", kPatch * kPatchesASide},
                                                              {"spatial_merge_size", 2}}) {
    writer.set_u32("clip.vision." + key, value);
  }
  writer.set_f32("clip.vision.attention.layer_norm_epsilon", 1e-6F);
  for (const char* key : {"clip.vision.image_mean", "clip.vision.image_std"})
    writer.set_f32s(key, std::array{0.5F, 0.5F, 0.5F});

  const auto add = [&](const std::string& name, const std::vector<int64_t>& dims, float mean = 0) {
    const float scale = 1 / std::sqrt(static_cast<float>(dims.size() == 4 ? 3 * kPatch * kPatch : dims[0]));
    const uint64_t own_seed = Hasher().add(seed).add(name).digest().low;
    writer.add_tensor(name, GGML_TYPE_F32, dims,
                      [=](int64_t first, int64_t /*count*/, std::span<std::byte> rows) -> Result<> {
                        for (size_t i = 0; i < rows.size() / sizeof(float); ++i) {
                          const float value = mean + scale * Random(own_seed + first * dims[0] + i).normal();
                          std::memcpy(&rows[i * sizeof value], &value, sizeof value);
                        }
                        return {};
                      });
  };
  const auto add_linear = [&](const std::string& name, int64_t columns, int64_t rows) {
    add(name + ".weight", {columns, rows});
    add(name + ".bias", {rows});
  };
  add("v.patch_embd.weight", {kPatch, kPatch, 3, kInner});
  add("v.patch_embd.weight.1", {kPatch, kPatch, 3, kInner});
  add("v.patch_embd.bias", {kInner});
  add("v.position_embd.weight", {kInner, kPatchesASide * kPatchesASide});
  for (const std::string norm : {"v.blk.0.ln1", "v.blk.0.ln2", "v.post_ln"}) {
    add(norm + ".weight", {kInner}, 1);
    add(norm + ".bias", {kInner});
  }
  add_linear("v.blk.0.attn_qkv", kInner, 3 * kInner);
  add_linear("v.blk.0.attn_out", kInner, kInner);
  add_linear("v.blk.0.ffn_up", kInner, 2 * kInner);
  add_linear("v.blk.0.ffn_down", 2 * kInner, kInner);
  add_linear("mm.0", kMerged, kMerged);
  add_linear("mm.2", kMerged, width);
  return writer.write(out);
}

}  // namespace hearth::models
