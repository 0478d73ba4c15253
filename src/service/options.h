// All that the flags say about a model's service. Plain values.
#pragma once

#include <filesystem>

#include "chat/prompt/prompter.h"
#include "scheduler/policy.h"
#include "shared/s3/address.h"
#include "store/store.h"

namespace hearth::service {

struct Options : scheduler::Policy {
  const std::filesystem::path& projector_file() const { return projector.empty() ? found_projector : projector; }
  bool wants_projector() const { return !text_only && !projector_file().empty(); }

  std::vector<std::filesystem::path> model_files;
  engine::ModelOptions model;
  std::filesystem::path projector;        // the user's choice
  std::filesystem::path found_projector;  // or else the one beside the model, which may turn out to be another model's
  std::filesystem::path chat_template;    // the user's, in place of the model's own
  bool text_only = false;
  size_t image_tokens = kSegmentTokens;
  std::optional<size_t> context;  // nothing: what fits
  size_t slots = 4;
  int threads = 1;
  engine::KvType kv_type = engine::KvType::f16;
  chat::PromptPolicy prompting;
  bool excerpts = true;  // false: no report and no log line quotes a prompt
  bool rewarm = true;    // recompute the recent conversations whose state is another model's
  size_t people = 0;     // who have a name, and each a share of what may be pinned
  store::Options store;
  uint64_t gpu_bytes = 0;             // of the GPU, where other models are on it and may be unloaded
  std::optional<uint64_t> gpu_limit;  // the most of the GPU's memory to use
  std::optional<shared::Address> shared;
  std::optional<uint64_t> cache_ram;  // nothing: a share of what the model leaves free
};

}  // namespace hearth::service
