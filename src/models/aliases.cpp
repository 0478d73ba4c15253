#include "models/aliases.h"

#include <fmt/format.h>

#include <array>

#include "base/text.h"
#include "models/gguf/names.h"

namespace hearth::models {
namespace {

struct Qwen {
  std::string_view alias;
  std::string_view model;
  bool is_in_qmlx = true;
};

constexpr std::array kQwens = {
    Qwen{"qwen3.5-0.8b", "Qwen3.5-0.8B", false},
    Qwen{"qwen3.5-2b", "Qwen3.5-2B", false},
    Qwen{"qwen3.5-4b", "Qwen3.5-4B"},
    Qwen{"qwen3.5-9b", "Qwen3.5-9B"},
    Qwen{"qwen3.5-27b", "Qwen3.5-27B"},
    Qwen{"qwen3.5-35b", "Qwen3.5-35B-A3B"},
    Qwen{"qwen3.5-122b", "Qwen3.5-122B-A10B"},
    Qwen{"qwen3.6-27b", "Qwen3.6-27B"},
    Qwen{"qwen3.6-35b", "Qwen3.6-35B-A3B"},
};

constexpr std::pair<const char*, const char*> kOnlyAsGguf[] = {
    {"qwen3.8-27b", "unsloth/Qwen3.8-27B-GGUF"},
    {"qwen3-8b", "unsloth/Qwen3-8B-GGUF"},
    {"qwen3-coder-30b", "unsloth/Qwen3-Coder-30B-A3B-Instruct-GGUF"},
    {"qwen3-coder-next", "unsloth/Qwen3-Coder-Next-GGUF"},
    {"qwen3-next-80b", "unsloth/Qwen3-Next-80B-A3B-Instruct-GGUF"},
    {"nemotron-3-nano", "unsloth/Nemotron-3-Nano-30B-A3B-GGUF"},
    {"gemma-3-4b", "unsloth/gemma-3-4b-it-GGUF"},
    {"gemma-3-27b", "unsloth/gemma-3-27b-it-GGUF"},
    {"gemma-4-e4b", "unsloth/gemma-4-E4B-it-GGUF"},
    {"gemma-4-26b", "unsloth/gemma-4-26B-A4B-it-GGUF"},
    {"gemma-4-31b", "unsloth/gemma-4-31B-it-GGUF"},
    {"gpt-oss-20b", "unsloth/gpt-oss-20b-GGUF"},
    {"gpt-oss-120b", "unsloth/gpt-oss-120b-GGUF"},
};

std::string gguf_repo(const Qwen& qwen) { return fmt::format("unsloth/{}-GGUF", qwen.model); }

std::string mtp_repo(const Qwen& qwen) { return fmt::format("unsloth/{}-MTP-GGUF", qwen.model); }

std::string mlx_repo(const Qwen& qwen, int bits) {
  if (qwen.model == "Qwen3.5-4B" && bits == 4) return "mlx-community/Qwen3.5-4B-MLX-4bit";
  if (qwen.model == "Qwen3.6-27B" && bits == 6) return "lmstudio-community/Qwen3.6-27B-MLX-6bit";
  if (qwen.model == "Qwen3.6-27B" && bits == 8) return "unsloth/Qwen3.6-27B-MLX-8bit";
  return fmt::format("mlx-community/{}-{}bit", qwen.model, bits);
}

std::vector<Alias> make_aliases() {
  std::vector<Alias> all;
  all.reserve(4 * kQwens.size());
  for (const Qwen& qwen : kQwens) {
    all.push_back({std::string(qwen.alias),
                   {gguf_repo(qwen), fmt::format("Qwen/{}", qwen.model)},
                   qwen.alias.starts_with("qwen3.6") ? mlx_repo(qwen, 4) : "",
                   "",
                   mtp_repo(qwen)});
  }
  for (const auto& [alias, repo] : kOnlyAsGguf) all.push_back({alias, {repo}});
  all.push_back({"smollm2-135m", {"HuggingFaceTB/SmolLM2-135M-Instruct"}});
  all.push_back({"smollm3-3b", {"HuggingFaceTB/SmolLM3-3B"}});
  for (const Qwen& qwen : kQwens) {
    if (!qwen.is_in_qmlx) continue;
    for (const auto& [bits, quant] : {std::pair{4, "Q4_K_M"}, {6, "Q6_K"}, {8, "Q8_0"}}) {
      all.push_back(
          {fmt::format("{}-{}bit", qwen.alias, bits), {gguf_repo(qwen)}, mlx_repo(qwen, bits), quant, mtp_repo(qwen)});
    }
  }
  return all;
}

std::vector<Source> plain_sources(const Alias& alias, std::string_view asked) {
  std::vector<Source> sources;
  sources.reserve(alias.repos.size() + 1);
  // Left unsaid, the default has substitutes where a repository lacks it.
  const std::string_view implied = alias.quant == kDefaultQuant ? std::string_view() : alias.quant;
  for (const std::string& repo : alias.repos) {
    sources.push_back({repo, std::string(asked.empty() ? implied : asked), asked.empty() && alias.quant.empty()});
  }
  return sources;
}

}  // namespace

// A file without the head comes first, since a user who has one has its conversations in the cache.
std::vector<Source> Alias::to_look_for(std::string_view asked) const {
  std::vector<Source> sources = plain_sources(*this, asked);
  if (!mtp_repo.empty()) sources.push_back({mtp_repo, sources[0].quant, sources[0].is_open});
  if (!quant.empty()) {
    sources.insert(sources.begin(), {mlx_repo, std::string(asked)});
  } else if (!mlx_repo.empty() && asked.empty()) {
    sources.push_back({mlx_repo});
  }
  return sources;
}

// MLX weights come last, since with their conversion they take twice the disk.
std::vector<Source> Alias::to_fetch(std::string_view asked) const {
  std::vector<Source> sources = plain_sources(*this, asked);
  if (!mtp_repo.empty()) sources.insert(sources.begin(), {mtp_repo, sources[0].quant, sources[0].is_open});
  if (!quant.empty()) sources.push_back({mlx_repo, std::string(asked)});
  return sources;
}

std::span<const Alias> aliases() {
  static const std::vector<Alias> all = make_aliases();
  return all;
}

const Alias* find_alias(std::string_view name) {
  for (const Alias& alias : aliases()) {
    if (upper_case(alias.name) == upper_case(name)) return &alias;
  }
  return nullptr;
}

std::string ready_made_gguf(std::string_view mlx_repo) {
  for (const Alias& alias : aliases()) {
    if (!alias.quant.empty() && upper_case(alias.mlx_repo) == upper_case(mlx_repo)) {
      return alias.repos[0] + ":" + alias.quant;
    }
  }
  return "";
}

}  // namespace hearth::models
