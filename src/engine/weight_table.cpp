#include "engine/weight_table.h"

#include <ggml-cpp.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <regex>

namespace hearth::engine {
namespace {

// Other architectures have a table of the same name with a row for each token, which is read all over.
bool has_ngram_table(const gguf_context* header) {
  for (int64_t id = 0; id < gguf_get_n_kv(header); ++id) {
    if (std::string_view(gguf_get_key(header, id)).ends_with(".ple.ngram_size")) return true;
  }
  return false;
}

std::optional<size_t> layer_of(const std::string& name) {
  static const std::regex prefix(R"(^blk\.(\d{1,4})\.)");
  std::smatch match;
  return std::regex_search(name, match, prefix) ? std::optional(std::stoul(match[1])) : std::nullopt;
}

}  // namespace

WeightTable WeightTable::read(std::span<const std::filesystem::path> files) {
  WeightTable table;
  bool has_ngrams = false;
  for (const auto& file : files) {
    const gguf_context_ptr header(gguf_init_from_file(file.c_str(), {.no_alloc = true}));
    if (!header) continue;
    has_ngrams = has_ngrams || has_ngram_table(header.get());
    for (int64_t id = 0; id < gguf_get_n_tensors(header.get()); ++id) {
      const std::string name = gguf_get_tensor_name(header.get(), id);
      const uint64_t bytes = gguf_get_tensor_size(header.get(), id);
      if (has_ngrams && name == "per_layer_token_embd.weight") {
        table.looked_up_bytes = bytes;
      } else {
        table.tensors.push_back({name, layer_of(name), bytes, ggml_type_name(gguf_get_tensor_type(header.get(), id))});
      }
    }
  }
  return table;
}

bool WeightTable::has(std::string_view name) const { return std::ranges::count(tensors, name, &Tensor::name) > 0; }

uint64_t WeightTable::bytes() const {
  return std::accumulate(tensors.begin(), tensors.end(), uint64_t{0},
                         [](uint64_t sum, const Tensor& tensor) { return sum + tensor.bytes; });
}

std::string_view WeightTable::main_type() const {
  std::map<std::string_view, uint64_t> by_type;
  for (const Tensor& tensor : tensors) by_type[tensor.type] += tensor.bytes;
  const auto largest = std::ranges::max_element(by_type, {}, [](const auto& one) { return one.second; });
  return largest == by_type.end() ? "" : largest->first;
}

std::vector<uint64_t> WeightTable::expert_bytes() const {
  static const std::regex experts(kExpertsPattern);
  std::vector<uint64_t> layers;
  for (const auto& [name, layer, bytes, type] : tensors) {
    if (!layer || !std::regex_search(name, experts)) continue;
    layers.resize(std::max(layers.size(), *layer + 1));
    layers[*layer] += bytes;
  }
  return layers;
}

}  // namespace hearth::engine
