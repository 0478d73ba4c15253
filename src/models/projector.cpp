#include "models/projector.h"

#include <algorithm>

#include "base/log.h"
#include "io/paths.h"
#include "models/gguf/names.h"
#include "models/hub/cache.h"

namespace hearth::models {
namespace {

Result<std::filesystem::path> fetch_projector(const std::string& repo, const std::string& name) {
  const auto revision = latest_revision(repo);
  HEARTH_TRY(revision);
  const auto file = std::ranges::find(revision->files, name, &HubFile::path);
  if (file == revision->files.end()) return fail("no longer has it");
  return fetch_into_cache(*revision, {&*file, 1}).map([&](const std::filesystem::path& folder) {
    return folder / name;
  });
}

std::filesystem::path projector_of_repo(const std::string& repo, const Snapshot& own,
                                        const std::filesystem::path& model) {
  const auto name = choose_projector(own.known(), model.filename().string());
  if (!name) return {};
  if (io::is_file(own.folder / *name)) return own.folder / *name;
  for (const Snapshot& snapshot : cached_snapshots(repo)) {
    if (io::is_file(snapshot.folder / *name)) return snapshot.folder / *name;
  }
  const auto fetched = fetch_projector(repo, *name);
  if (!fetched)
    log::warn("cannot get {} from {}: {}; the model will see no images", *name, repo, fetched.error().message);
  return fetched.value_or("");
}

}  // namespace

std::filesystem::path find_projector(const std::filesystem::path& model) {
  for (const std::string& repo : cached_repos()) {
    for (const Snapshot& snapshot : cached_snapshots(repo)) {
      if (model.string().starts_with((snapshot.folder / "").string())) return projector_of_repo(repo, snapshot, model);
    }
  }
  const std::filesystem::path folder = model.has_parent_path() ? model.parent_path() : ".";
  std::vector<std::string> names;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored))
    names.push_back(entry.path().filename().string());
  const auto name = choose_projector(names, model.filename().string());
  return name ? folder / *name : "";
}

}  // namespace hearth::models
