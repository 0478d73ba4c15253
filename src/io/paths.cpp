#include "io/paths.h"

#include <sys/stat.h>

#include "base/platform.h"
#include "base/units.h"

namespace hearth::io {

namespace fs = std::filesystem;

bool is_file(const Path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

uint64_t size_or_zero(const Path& path) {
  std::error_code absent;
  const uint64_t size = fs::file_size(path, absent);
  return absent ? 0 : size;
}

std::vector<std::string> list_files(const Path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error);
  for (; !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    if (entry.depth() == 2) entry.disable_recursion_pending();
    if (is_file(entry->path())) names.push_back(entry->path().lexically_relative(folder).string());
  }
  return names;
}

bool on_same_disk(const Path& one, const Path& other) {
  struct stat first{};
  struct stat second{};
  return stat(nearest_existing(one).c_str(), &first) == 0 && stat(nearest_existing(other).c_str(), &second) == 0 &&
         first.st_dev == second.st_dev;
}

Result<> require_space(const Path& path, uint64_t bytes) {
  std::error_code error;
  const fs::space_info space = fs::space(nearest_existing(path), error);
  if (error || space.available >= bytes) return {};
  return fail("not enough disk space for {}: it needs {} and {} is free", path.string(), format_size(bytes),
              format_size(space.available));
}

}  // namespace hearth::io
