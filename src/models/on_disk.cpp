#include "models/on_disk.h"

#include <algorithm>
#include <optional>
#include <set>

#include "io/paths.h"
#include "models/gguf/names.h"
#include "models/hub/cache.h"
#include "models/import/config.h"
#include "models/import/convert.h"
#include "models/import/safetensors.h"

namespace hearth::models {
namespace {

// Nothing unless all the files are there.
std::optional<uint64_t> total_size(const Snapshot& snapshot, std::span<const std::string> files) {
  uint64_t bytes = 0;
  for (const std::string& file : files) {
    if (std::ranges::find(snapshot.present, file) == snapshot.present.end()) return std::nullopt;
    bytes += io::size_or_zero(snapshot.folder / file);
  }
  return bytes;
}

std::vector<StoredModel> models_in(const std::string& repo, const Snapshot& snapshot) {
  std::vector<StoredModel> models;
  for (const std::string& file : std::set(snapshot.present.begin(), snapshot.present.end())) {
    const std::vector<std::string> shards = shard_names(file);
    const auto bytes = is_model_gguf(file) && file == shards[0] ? total_size(snapshot, shards) : std::nullopt;
    if (!bytes) continue;
    const std::string quant = quant_of(file);
    const bool is_enough = !quant.empty() && choose_gguf(snapshot.known(), quant).has_value();
    models.push_back({fmt::format("{}:{}", repo, is_enough ? quant : file), "gguf", snapshot.folder / file, *bytes});
  }
  const auto weights = weight_files(snapshot.folder);
  if (const auto bytes = weights ? total_size(snapshot, *weights) : std::nullopt;
      bytes && read_config(snapshot.folder)) {
    models.push_back({repo, "safetensors", snapshot.folder, *bytes});
  }
  return models;
}

}  // namespace

std::vector<StoredModel> models_on_disk() {
  std::vector<StoredModel> models;
  std::set<std::string> names;
  for (const std::string& repo : cached_repos()) {
    for (const Snapshot& snapshot : cached_snapshots(repo)) {
      for (StoredModel& model : models_in(repo, snapshot)) {
        if (names.insert(model.name).second) models.push_back(std::move(model));
      }
    }
  }
  std::vector<std::string> converted = io::list_files(converted_dir());
  std::ranges::sort(converted);
  for (const std::string& file : converted) {
    const std::filesystem::path path = converted_dir() / file;
    if (file.ends_with(".gguf")) models.push_back({path.string(), "converted", path, io::size_or_zero(path)});
  }
  return models;
}

}  // namespace hearth::models
