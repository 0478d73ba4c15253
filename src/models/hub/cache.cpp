#include "models/hub/cache.h"

#include <algorithm>
#include <sstream>

#include "io/file.h"
#include "io/file_system.h"
#include "io/paths.h"
#include "models/hub/download.h"
#include "models/hub/settings.h"

namespace hearth::models {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRepoPrefix = "models--";
constexpr std::string_view kChoiceFile = "hearth-choice";

fs::path repo_folder(std::string repo) {
  repo.replace(repo.find('/'), 1, "--");
  return hub_cache_dir() / (std::string(kRepoPrefix) + repo);
}

bool is_whole(const fs::path& path, uint64_t size) { return io::is_file(path) && io::size_or_zero(path) == size; }

Snapshot read_snapshot(const fs::path& root, const std::string& commit) {
  Snapshot snapshot{root / "snapshots" / commit};
  std::istringstream listing(io::read_text(root / "hearth" / commit).value_or(""));
  uint64_t size = 0;
  for (std::string path; listing >> size && std::getline(listing.ignore(), path);) {
    snapshot.listed.push_back(path);
    if (is_whole(snapshot.folder / path, size)) snapshot.present.push_back(path);
  }
  if (snapshot.listed.empty()) snapshot.present = io::list_files(snapshot.folder);
  return snapshot;
}

Result<> record(const fs::path& root, const Revision& revision) {
  std::string listing;
  for (const HubFile& file : revision.files) listing += fmt::format("{} {}\n", file.size, file.path);
  HEARTH_TRY(io::replace_file(root / "hearth" / revision.commit, listing));
  return io::replace_file(root / "refs" / "main", revision.commit);
}

Result<> fetch_file(const fs::path& root, const Revision& revision, const HubFile& file) {
  const fs::path link = root / "snapshots" / revision.commit / file.path;
  const fs::path blob = root / "blobs" / file.digest;
  const auto lock = io::File::open_locked(root.parent_path() / ".locks" / root.filename() / (file.digest + ".lock"));
  HEARTH_TRY(lock);
  if (is_whole(link, file.size)) return {};
  if (!is_whole(blob, file.size)) HEARTH_TRY(download(revision, file, blob));

  std::error_code error;
  fs::create_directories(link.parent_path(), error);
  fs::remove(link, error);
  fs::create_symlink(blob.lexically_relative(link.parent_path()), link, error);
  // Some external drives have no links.
  if (error) fs::rename(blob, link, error);
  if (error) return fail("cannot create {}: {}", link.string(), error.message());
  return {};
}

}  // namespace

std::vector<std::string> cached_repos() {
  std::vector<std::string> repos;
  std::error_code error;
  for (fs::directory_iterator entry(hub_cache_dir(), error), end; !error && entry != end; entry.increment(error)) {
    std::string name = entry->path().filename().string();
    if (!name.starts_with(kRepoPrefix)) continue;
    name.erase(0, kRepoPrefix.size());
    if (const size_t slash = name.find("--"); slash != std::string::npos) name.replace(slash, 2, "/");
    if (is_repo_name(name)) repos.push_back(name);
  }
  std::ranges::sort(repos);
  return repos;
}

std::vector<Snapshot> cached_snapshots(const std::string& repo) {
  const fs::path root = repo_folder(repo);
  // Another tool's snapshot may be of any branch unless `refs` says otherwise. Ours were all main once.
  std::vector<std::string> commits = io::list_files(root / "hearth");
  std::ranges::sort(commits, std::greater(), [&](const std::string& commit) {
    std::error_code ignored;
    return fs::last_write_time(root / "hearth" / commit, ignored);
  });
  if (std::string head; std::istringstream(io::read_text(root / "refs" / "main").value_or("")) >> head) {
    std::erase(commits, head);
    commits.insert(commits.begin(), head);
  }
  std::vector<Snapshot> snapshots(commits.size());
  std::ranges::transform(commits, snapshots.begin(),
                         [&](const std::string& commit) { return read_snapshot(root, commit); });
  return snapshots;
}

std::string remembered_choice(const std::string& repo) {
  return io::read_text(repo_folder(repo) / kChoiceFile).value_or("");
}

Result<> remember_choice(const std::string& repo, std::string_view quant) {
  return io::replace_file(repo_folder(repo) / kChoiceFile, quant);
}

fs::path scratch_path(const std::string& repo) {
  return hub_cache_dir() / ".locks" / repo_folder(repo).filename() / "hearth-scratch";
}

uint64_t bytes_to_fetch(const Revision& revision, std::span<const HubFile> files) {
  const fs::path root = repo_folder(revision.repo);
  const fs::path folder = root / "snapshots" / revision.commit;
  uint64_t needed = 0;
  for (const HubFile& file : files) {
    const fs::path blob = root / "blobs" / file.digest;
    if (is_whole(folder / file.path, file.size) || is_whole(blob, file.size)) continue;
    needed += file.size - std::min(file.size, io::size_or_zero(partial_path(blob)));
  }
  return needed;
}

Result<fs::path> fetch_into_cache(const Revision& revision, std::span<const HubFile> files) {
  const fs::path root = repo_folder(revision.repo);
  HEARTH_TRY(io::require_space(root, bytes_to_fetch(revision, files)));
  for (const HubFile& file : files) HEARTH_TRY(fetch_file(root, revision, file));
  HEARTH_TRY(record(root, revision));
  return root / "snapshots" / revision.commit;
}

}  // namespace hearth::models
