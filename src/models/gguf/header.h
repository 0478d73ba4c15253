// Reads the sizes of a model from the start of its GGUF. Safe from any thread.
#pragma once

#include <filesystem>

#include "base/result.h"
#include "models/gguf/architecture.h"

namespace hearth::models {

// Fills in only what sizes the model's state and buffers: the layers, the heads, the width, the vocabulary and the
// trained context. The file may end after its header. Fails for a model whose layers differ in other ways than
// Qwen3.5's.
Result<Architecture> read_state_shape(const std::filesystem::path& gguf);

// Whether the file says how to pool a text into one vector.
bool is_embedding_model(const std::filesystem::path& gguf);

}  // namespace hearth::models
