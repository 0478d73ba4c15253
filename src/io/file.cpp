#include "io/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "base/log.h"
#include "base/units.h"

namespace hearth::io {
namespace {

// macOS refuses a single read or write of 2 GiB.
constexpr size_t kLargestCall = size_t{1} << 30;

tl::unexpected<Error> system_failure(std::string_view action, const Path& path) {
  const std::error_code code(errno, std::generic_category());
  return tl::unexpected(Error{fmt::format("cannot {} {}: {}", action, path.string(), code.message()), code});
}

}  // namespace

Result<File> File::open_with(const Path& path, int flags, Access access) {
  const bool is_private = access == Access::owner;
  // The path is copied first, so that a failed allocation leaks no descriptor.
  File file(path, -1);
  file.descriptor_ = ::open(path.c_str(), flags | O_CLOEXEC | (is_private ? O_NOFOLLOW : 0), is_private ? 0600 : 0666);
  if (file.descriptor_ < 0) return system_failure((flags & O_CREAT) != 0 ? "create" : "open", path);
  return file;
}

Result<File> File::open(const Path& path) { return open_with(path, O_RDONLY, Access::usual); }

Result<File> File::open_to_write(const Path& path) { return open_with(path, O_WRONLY, Access::owner); }

Result<File> File::create(const Path& path, Access access) {
  return open_with(path, O_WRONLY | O_CREAT | O_TRUNC, access);
}

Result<File> File::lock(const Path& path, Access access, bool wait) {
  while (true) {
    auto file = open_with(path, O_RDWR | O_CREAT, access);
    HEARTH_TRY(file);
    if (flock(file->descriptor_, LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK || !wait) return system_failure("lock", path);
      log::info("waiting for another process to release {}", path.string());
      if (flock(file->descriptor_, LOCK_EX) != 0) return system_failure("lock", path);
    }
    if (file->still_named()) return file;
  }
}

Result<File> File::try_lock(const Path& path, Access access) { return lock(path, access, false); }

Result<File> File::open_locked(const Path& path, Access access) {
  std::error_code error;
  if (path.has_parent_path()) std::filesystem::create_directories(path.parent_path(), error);
  if (!error) return lock(path, access, true);
  return tl::unexpected(
      Error{fmt::format("cannot create {}: {}", path.parent_path().string(), error.message()), error});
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

bool File::still_named() const {
  struct stat opened{};
  struct stat named{};
  return fstat(descriptor_, &opened) == 0 && stat(path_.c_str(), &named) == 0 && opened.st_dev == named.st_dev &&
         opened.st_ino == named.st_ino;
}

Result<size_t> File::read_some(uint64_t offset, std::span<std::byte> into) const {
  size_t done = 0;
  while (done < into.size()) {
    const ssize_t count = pread(descriptor_, &into[done], std::min(into.size() - done, kLargestCall), offset + done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return system_failure("read", path_);
    done += std::max<ssize_t>(count, 0);
  }
  return done;
}

Result<> File::read(uint64_t offset, std::span<std::byte> into) const {
  const auto count = read_some(offset, into);
  HEARTH_TRY(count);
  if (*count < into.size()) return fail("{} is truncated", path_.string());
  return {};
}

Result<> File::write(uint64_t offset, ByteSpan bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = pwrite(descriptor_, &bytes[done], std::min(bytes.size() - done, kLargestCall), offset + done);
    if (count < 0 && errno != EINTR) return system_failure("write", path_);
    done += std::max<ssize_t>(count, 0);
  }
  return {};
}

Result<> File::resize(uint64_t size) const {
  if (ftruncate(descriptor_, static_cast<off_t>(size)) != 0) return system_failure("resize", path_);
  return {};
}

Result<> File::sync() const {
#ifdef __APPLE__
  // There fsync() leaves the bytes in the drive's cache. Network volumes lack the full form.
  if (fcntl(descriptor_, F_FULLFSYNC) == 0) return {};
#endif
  if (fsync(descriptor_) != 0) return system_failure("write", path_);
  return {};
}

#ifdef __APPLE__
Result<> File::send_to_drive() const {
  if (fsync(descriptor_) != 0) return system_failure("write", path_);
  return {};
}
#else
Result<> File::sync_volume() const {
  if (syncfs(descriptor_) != 0) return system_failure("write", path_);
  return {};
}
#endif

void File::remove() const { unlink(path_.c_str()); }

void File::bypass_page_cache() const {
#ifdef __APPLE__
  fcntl(descriptor_, F_NOCACHE, 1);
#endif
}

void File::drop_from_page_cache(size_t size) const {
#ifdef __APPLE__
  if (void* mapped = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor_, 0); mapped != MAP_FAILED) {
    msync(mapped, size, MS_INVALIDATE);
    munmap(mapped, size);
  }
#else
  posix_fadvise(descriptor_, 0, size, POSIX_FADV_DONTNEED);
#endif
}

Result<std::string> read_text(const Path& path) {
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

}  // namespace hearth::io
