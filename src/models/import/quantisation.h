// The quantisations that a conversion can have. Plain values, for any thread.
#pragma once

#include <ggml.h>

#include <cstdint>
#include <string_view>

#include "base/result.h"
#include "models/gguf/architecture.h"

namespace hearth::models {

// The quantisation that gives each matrix of an MLX checkpoint the type nearest to its own.
inline constexpr std::string_view kAsStoredByMlx = "MLX";

// Which type each tensor of a converted model gets.
struct Quantisation {
  std::string_view name;
  uint32_t file_type;  // GGUF's number for the name.
  ggml_type bulk;
  ggml_type sensitive;  // For the few matrices whose errors cost most.

  ggml_type type_of(const Architecture& model, const TensorShape& tensor) const;
  // Of all the tensors. For `kAsStoredByMlx`, about the least that they can come to.
  uint64_t bytes_of(const Architecture& model) const;
};

// By name, in any case. The error lists the names.
Result<Quantisation> find_quantisation(std::string_view name);

Quantisation default_quantisation(const Architecture& model);

// `kAsStoredByMlx`, for a checkpoint whose narrowest codes have so many bits.
Quantisation mlx_quantisation(int64_t bits);

}  // namespace hearth::models
