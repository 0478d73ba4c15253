// The cache that Hugging Face's own tools keep, with their layout and their locks:
//
//   models--OWNER--REPO/blobs/DIGEST            a file's contents
//                      /snapshots/COMMIT/PATH   a link to its blob
//                      /refs/main               a commit
//                      /hearth/COMMIT           our addition: the size and path of every file of the commit
//                      /hearth-choice           another: the quantisation that was chosen for this machine
// Safe from any thread.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "models/hub/client.h"

namespace hearth::models {

// What is on disk of one commit.
struct Snapshot {
  std::filesystem::path folder;
  std::vector<std::string> present;
  std::vector<std::string> listed;  // All that the hub has. Empty if only other tools have been here.

  // The files to choose a model among.
  const std::vector<std::string>& known() const { return listed.empty() ? present : listed; }
};

// Every model repository that has a folder in the cache, as owner/repo, in order.
std::vector<std::string> cached_repos();

// Snapshots of the main branch, the latest first.
std::vector<Snapshot> cached_snapshots(const std::string& repo);

// The quantisation that was downloaded for a name without one. Empty if none was.
std::string remembered_choice(const std::string& repo);
Result<> remember_choice(const std::string& repo, std::string_view quant);

// Where to put a file of the repository that is needed only for a moment. Lock it.
std::filesystem::path scratch_path(const std::string& repo);

uint64_t bytes_to_fetch(const Revision& revision, std::span<const HubFile> files);

// Downloads those of `files` that are not there yet, and returns the snapshot's folder. Safe beside other processes.
Result<std::filesystem::path> fetch_into_cache(const Revision& revision, std::span<const HubFile> files);

}  // namespace hearth::models
