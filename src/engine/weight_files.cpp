#include "engine/weight_files.h"

#include <cerrno>
#include <system_error>

namespace hearth::engine {
namespace {

struct Times {
  timespec modified;
  timespec changed;  // also by a rename, a new link or a new mode
};

Times times_of(const struct stat& status) {
#ifdef __APPLE__
  return {status.st_mtimespec, status.st_ctimespec};
#else
  return {status.st_mtim, status.st_ctim};
#endif
}

bool same_time(const timespec& a, const timespec& b) { return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec; }

bool same_contents(const struct stat& a, const struct stat& b) {
  return a.st_size == b.st_size && same_time(times_of(a).modified, times_of(b).modified);
}

}  // namespace

Result<WeightFiles> WeightFiles::open(std::span<const std::filesystem::path> paths) {
  WeightFiles opened;
  for (const auto& path : paths) {
    File& file = opened.files_.emplace_back(File{path});
    if (std::FILE* handle = std::fopen(path.c_str(), "rbe")) file.handle.reset(handle, std::fclose);
    if (!file.handle || fstat(fileno(file.handle.get()), &file.status) != 0) {
      return fail("cannot load {}: {}", path.string(), std::generic_category().message(errno));
    }
  }
  return opened;
}

Result<> WeightFiles::check_paths() const {
  for (const auto& [path, handle, before] : files_) {
    struct stat now{};
    if (stat(path.c_str(), &now) != 0 || now.st_dev != before.st_dev || now.st_ino != before.st_ino ||
        !same_contents(now, before) || !same_time(times_of(now).changed, times_of(before).changed)) {
      return fail("{} changed while it was being loaded; start again once it is complete", path.string());
    }
  }
  return {};
}

Result<> WeightFiles::check_contents() const {
  for (const auto& [path, handle, before] : files_) {
    struct stat now{};
    if (fstat(fileno(handle.get()), &now) != 0 || !same_contents(now, before)) {
      return fail("{} was changed while it was in use; restart Hearth to load it again", path.filename().string());
    }
  }
  return {};
}

}  // namespace hearth::engine
