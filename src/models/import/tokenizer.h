// Reads a checkpoint's tokeniser. Safe from any thread.
#pragma once

#include <cstdint>
#include <filesystem>

#include "base/result.h"
#include "models/gguf/vocabulary.h"

namespace hearth::models {

// Reads the folder's tokenizer, special tokens and chat template, and pads the tokens to the model's `size`.
// Fails for a tokenizer that libllama would not reproduce.
Result<Vocabulary> read_tokenizer(const std::filesystem::path& folder, int64_t size);

}  // namespace hearth::models
