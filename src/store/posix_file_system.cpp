#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/platform.h"
#include "store/file_system.h"

namespace hearth::store {
namespace {

// macOS refuses a single read or write of 2 GiB.
constexpr size_t kLargestCall = size_t{1} << 30;

tl::unexpected<std::error_code> last_error() { return tl::unexpected(std::error_code(errno, std::generic_category())); }

Io<> checked(int status) {
  if (status != 0) return last_error();
  return {};
}

class Descriptor {
 public:
  Descriptor(const Path& path, int flags) : fd_(::open(path.c_str(), flags | O_CLOEXEC, 0600)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (fd_ >= 0) ::close(fd_);
  }

  int get() const { return fd_; }

 private:
  int fd_;
};

// macOS lets cached file pages push the weights out of memory, so state bypasses its page cache. Labels do not, since
// start-up reads them all. Linux is left alone, where the page cache makes a restore faster.
void bypass_page_cache([[maybe_unused]] const Descriptor& file, [[maybe_unused]] size_t bytes) {
#ifdef __APPLE__
  constexpr size_t kSmallestUncached = size_t{64} << 10;
  if (bytes >= kSmallestUncached) ::fcntl(file.get(), F_NOCACHE, 1);
#endif
}

class PosixFileSystem final : public FileSystem {
 public:
  Io<> make_folder(const Path& path) override {
    std::error_code error;
    std::filesystem::create_directories(path.parent_path(), error);
    if (::mkdir(path.c_str(), 0700) == 0 || errno == EEXIST) return {};
    return error ? tl::unexpected(error) : last_error();
  }

  Io<std::vector<FileInfo>> list(const Path& folder) override {
    const std::unique_ptr<DIR, int (*)(DIR*)> dir(::opendir(folder.c_str()), ::closedir);
    if (!dir) return last_error();
    std::vector<FileInfo> files;
    while (true) {
      errno = 0;
      const dirent* entry = ::readdir(dir.get());
      if (entry == nullptr) break;
      struct stat status{};
      if (::fstatat(::dirfd(dir.get()), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) {
        if (errno != ENOENT) return last_error();
      } else if (S_ISREG(status.st_mode)) {
        files.push_back({entry->d_name, static_cast<uint64_t>(status.st_size), status.st_mtime});
      }
    }
    if (errno != 0) return last_error();
    return files;
  }

  Io<std::vector<std::string>> list_names(const Path& folder) override {
    const std::unique_ptr<DIR, int (*)(DIR*)> dir(::opendir(folder.c_str()), ::closedir);
    if (!dir) return last_error();
    std::vector<std::string> names;
    while (true) {
      errno = 0;
      const dirent* entry = ::readdir(dir.get());
      if (entry == nullptr) break;
      names.emplace_back(entry->d_name);
    }
    if (errno != 0) return last_error();
    return names;
  }

  Io<size_t> read(const Path& path, uint64_t offset, std::span<std::byte> out) override {
    const Descriptor file(path, O_RDONLY);
    if (file.get() < 0) return last_error();
    bypass_page_cache(file, out.size());
    size_t done = 0;
    while (done < out.size()) {
      const ssize_t got = ::pread(file.get(), &out[done], std::min(out.size() - done, kLargestCall), offset + done);
      if (got == 0) break;
      if (got < 0 && errno != EINTR) return last_error();
      done += std::max<ssize_t>(got, 0);
    }
    return done;
  }

  Io<> write(const Path& path, std::span<const ByteSpan> parts) override {
    const Descriptor file(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
    if (file.get() < 0) return last_error();
    if (!parts.empty()) bypass_page_cache(file, parts.back().size());
    for (ByteSpan rest : parts) {
      while (!rest.empty()) {
        const ssize_t put = ::write(file.get(), rest.data(), std::min(rest.size(), kLargestCall));
        if (put < 0 && errno != EINTR) return last_error();
        rest = rest.subspan(std::max<ssize_t>(put, 0));
      }
    }
    return {};
  }

  Io<> sync(const Path& path) override {
    const Descriptor file(path, O_RDONLY);
    if (file.get() < 0) return last_error();
#ifdef __APPLE__
    // There fsync() leaves the bytes in the drive's cache. Network volumes lack the full form.
    if (::fcntl(file.get(), F_FULLFSYNC) == 0) return {};
#endif
    return checked(::fsync(file.get()));
  }

  Io<> rename(const Path& from, const Path& to) override { return checked(::rename(from.c_str(), to.c_str())); }

  Io<> remove(const Path& path) override { return checked(::unlink(path.c_str())); }

  Io<> set_modified(const Path& path, UnixTime time) override {
    const timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = time}};
    return checked(::utimensat(AT_FDCWD, path.c_str(), times, AT_SYMLINK_NOFOLLOW));
  }

  Io<uint64_t> free_bytes(const Path& folder) override {
    std::error_code error;
    const auto space = std::filesystem::space(folder, error);
    if (error) return tl::unexpected(error);
    return space.available;
  }

  Io<FileLock> lock(const Path& path) override {
    while (true) {
      auto file = std::make_shared<Descriptor>(path, O_RDWR | O_CREAT | O_NOFOLLOW);
      if (file->get() < 0 || ::flock(file->get(), LOCK_EX | LOCK_NB) != 0) return last_error();
      if (still_named(file->get(), path)) return file;
    }
  }

  bool still_locks(const FileLock& lock, const Path& path) override {
    return still_named(static_cast<const Descriptor*>(lock.get())->get(), path);
  }
};

}  // namespace

FileSystem& posix_file_system() {
  static PosixFileSystem instance;
  return instance;
}

}  // namespace hearth::store
