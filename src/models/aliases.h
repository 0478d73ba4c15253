// The short names of models, and where each comes from. Safe from any thread.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hearth::models {

// One place to get a model from.
struct Source {
  std::string repo;
  std::string quant;     // Empty: the repository's default.
  bool is_open = false;  // The user's name states no quantisation, so any will do.
};

struct Alias {
  std::string name;
  std::vector<std::string> repos;  // The same model in each, the preferred one first.
  std::string mlx_repo;            // What qMLX means by the name, if it has it.
  std::string quant;               // For a name that states its bits, the GGUF quantisation nearest to them.
  std::string mtp_repo;            // The model of repos[0] with its MTP head, where the publisher may have that.

  // Both are in order of preference. `asked` is what the user put after a colon.
  std::vector<Source> to_look_for(std::string_view asked) const;
  std::vector<Source> to_fetch(std::string_view asked) const;
};

std::span<const Alias> aliases();

// What is served where the user names no model: the first of these aliases that can be had.
inline constexpr std::array<std::string_view, 2> kDefaultModels = {"qwen3.5-0.8b", "smollm2-135m"};

// In any case. Null if there is none.
const Alias* find_alias(std::string_view name);

// A GGUF of the same model as a well-known MLX repository, as owner/repo:QUANT. Empty for any other repository.
std::string ready_made_gguf(std::string_view mlx_repo);

}  // namespace hearth::models
