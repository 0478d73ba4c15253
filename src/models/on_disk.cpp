#include "models/on_disk.h"

#include <algorithm>
#include <optional>
#include <set>

#include "io/paths.h"
#include "models/aliases.h"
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

bool is_called(const StoredModel& model, std::string_view name) {
  const std::string_view before_colon = name.substr(0, name.find(':'));
  std::vector<std::string> repos = {std::string(before_colon)};
  for (const Alias& alias : aliases()) {
    if (alias.name != before_colon) continue;
    for (const Source& source : alias.to_look_for("")) repos.push_back(source.repo);
  }
  const std::string_view quant = name.substr(before_colon.size());
  return model.path == name || (model.format == "converted" && model.path.filename() == name) ||
         std::ranges::any_of(repos, [&](const std::string& repo) {
           return model.name == repo + std::string(quant) || (quant.empty() && model.name.starts_with(repo + ':'));
         });
}

// The files of the hub's cache are links to blobs, which the snapshots of several commits may share.
Result<> remove_with_blob(const std::filesystem::path& link) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::path blob = fs::canonical(link, error);
  std::vector<fs::path> doomed = {link};
  fs::path repo = link.parent_path();
  while (repo.has_relative_path() && !repo.filename().string().starts_with("models--")) repo = repo.parent_path();
  if (!error && fs::equivalent(blob.parent_path(), repo / "blobs", error)) {
    for (const auto& other : fs::recursive_directory_iterator(repo / "snapshots", error)) {
      if (fs::equivalent(other.path(), blob, error)) doomed.push_back(other.path());
    }
    doomed.push_back(blob);
  }
  for (const fs::path& path : doomed) {
    fs::remove(path, error);
    if (error) return fail("cannot remove {}: {}", path.string(), error.message());
  }
  return {};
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

Result<StoredModel> remove_model(std::string_view name) {
  std::vector<StoredModel> found = models_on_disk();
  const bool is_exact = std::ranges::count(found, name, &StoredModel::name) > 0;
  std::erase_if(found,
                [&](const StoredModel& model) { return is_exact ? model.name != name : !is_called(model, name); });
  if (found.empty()) return fail("no model on disk is called {}; `hearth models` lists them", name);
  if (found.size() > 1) return fail("{} could be {} or {}; name one", name, found[0].name, found[1].name);
  const StoredModel& model = found[0];
  const bool is_folder = model.format == "safetensors";
  const auto files = is_folder ? weight_files(model.path) : shard_names(model.path.filename().string());
  HEARTH_TRY(files);
  for (const std::string& file : *files)
    HEARTH_TRY(remove_with_blob((is_folder ? model.path : model.path.parent_path()) / file));
  return model;
}

}  // namespace hearth::models
