// The names and sizes of a model's tensors, from the headers of its files. Safe from any thread.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace hearth::engine {

// What llama.cpp's --cpu-moe matches: the routed experts, and not the router or a shared expert.
inline constexpr const char* kExpertsPattern = R"(\.ffn_(up|down|gate|gate_up)_(ch|)exps)";

struct WeightTable {
  struct Tensor {
    std::string name;
    std::optional<size_t> layer;
    uint64_t bytes = 0;
    std::string_view type;  // such as "q4_K"
  };

  // A file that cannot be read adds nothing, since loading it will say why.
  static WeightTable read(std::span<const std::filesystem::path> files);

  bool has(std::string_view name) const;
  uint64_t bytes() const;
  // The type that has the most bytes.
  std::string_view main_type() const;
  // Of each layer's routed experts, up to the last layer that has any.
  std::vector<uint64_t> expert_bytes() const;

  std::vector<Tensor> tensors;
  // Of a table of n-grams, which is not among the tensors. Each token reads a few of its rows from the file, so it need
  // not be in memory.
  uint64_t looked_up_bytes = 0;
};

}  // namespace hearth::engine
