#include "models/io/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "base/log.h"
#include "base/platform.h"
#include "base/units.h"

namespace hearth::models {
namespace {

namespace fs = std::filesystem;

tl::unexpected<Error> system_failure(std::string_view action, const fs::path& path) {
  const int code = errno;
  return fail("cannot {} {}: {}", action, path.string(), std::generic_category().message(code));
}

}  // namespace

Result<File> File::open(const fs::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return system_failure("open", path);
  return File(path, descriptor);
}

Result<File> File::open_locked(const fs::path& path) {
  std::error_code error;
  if (path.has_parent_path()) fs::create_directories(path.parent_path(), error);
  if (error) return fail("cannot create {}: {}", path.parent_path().string(), error.message());
  while (true) {
    const int descriptor = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor < 0) return system_failure("create", path);
    File file(path, descriptor);
    if (flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK) return system_failure("lock", path);
      log::info("waiting for another process to release {}", path.string());
      if (flock(descriptor, LOCK_EX) != 0) return system_failure("lock", path);
    }
    if (still_named(descriptor, path)) return file;
  }
}

File::File(File&& other) noexcept : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

Result<uint64_t> File::size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) return system_failure("examine", path_);
  return status.st_size;
}

Result<> File::read(uint64_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t count = pread(descriptor_, into.data(), into.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return system_failure("read", path_);
    if (count == 0) return fail("{} is truncated", path_.string());
    into = into.subspan(count);
    offset += count;
  }
  return {};
}

Result<> File::write(uint64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return system_failure("write", path_);
    bytes = bytes.subspan(count);
    offset += count;
  }
  return {};
}

Result<> File::resize(uint64_t size) const {
  if (ftruncate(descriptor_, static_cast<off_t>(size)) != 0) return system_failure("resize", path_);
  return {};
}

Result<> File::publish(const fs::path& to) const {
#ifdef __APPLE__
  // There fsync leaves the data in the drive's cache. Some file systems have nothing stronger.
  const bool synced = fcntl(descriptor_, F_FULLFSYNC) == 0 || fsync(descriptor_) == 0;
#else
  const bool synced = fsync(descriptor_) == 0;
#endif
  if (!synced || std::rename(path_.c_str(), to.c_str()) != 0) return system_failure("write", to);
  return {};
}

void File::remove() const { unlink(path_.c_str()); }

Result<std::string> read_text(const fs::path& path) {
  const auto file = File::open(path);
  HEARTH_TRY(file);
  const auto size = file->size();
  HEARTH_TRY(size);
  // The largest tokenizer.json files are a few tens of megabytes.
  if (*size > 256 * kMiB) return fail("{} is too large, at {}", path.string(), format_size(*size));
  std::string text(*size, '\0');
  HEARTH_TRY(file->read(0, std::as_writable_bytes(std::span(text))));
  return text;
}

Result<> write_text(const fs::path& path, std::string_view text) {
  const auto file = File::open_locked(path.string() + ".partial");
  HEARTH_TRY(file);
  HEARTH_TRY(file->resize(0));
  HEARTH_TRY(file->write(0, std::as_bytes(std::span(text))));
  return file->publish(path);
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

uint64_t size_or_zero(const fs::path& path) {
  std::error_code absent;
  const uint64_t size = fs::file_size(path, absent);
  return absent ? 0 : size;
}

std::vector<std::string> list_files(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error);
  for (; !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    if (entry.depth() == 2) entry.disable_recursion_pending();
    if (is_file(entry->path())) names.push_back(entry->path().lexically_relative(folder).string());
  }
  return names;
}

bool on_same_disk(const fs::path& one, const fs::path& other) {
  struct stat first{};
  struct stat second{};
  return stat(nearest_existing(one).c_str(), &first) == 0 && stat(nearest_existing(other).c_str(), &second) == 0 &&
         first.st_dev == second.st_dev;
}

Result<> require_space(const fs::path& path, uint64_t bytes) {
  std::error_code error;
  const fs::space_info space = fs::space(nearest_existing(path), error);
  if (error || space.available >= bytes) return {};
  return fail("not enough disk space for {}: it needs {} and {} is free", path.string(), format_size(bytes),
              format_size(space.available));
}

}  // namespace hearth::models
