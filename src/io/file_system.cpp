#include "io/file_system.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace hearth::io {
namespace {

// State bypasses the page cache. Labels, which are smaller than this, do not, since start-up reads them all.
constexpr size_t kSmallestUncached = size_t{64} << 10;

tl::unexpected<std::error_code> last_error() { return tl::unexpected(std::error_code(errno, std::generic_category())); }

Io<> checked(int status) {
  if (status != 0) return last_error();
  return {};
}

template <class T>
Io<T> with_code(Result<T> result) {
  return std::move(result).map_error([](const Error& error) { return error.code; });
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
    const auto file = with_code(File::open(path));
    HEARTH_TRY(file);
    if (out.size() >= kSmallestUncached) file->bypass_page_cache();
    return with_code(file->read_some(offset, out));
  }

  Io<> write(const Path& path, std::span<const ByteSpan> parts) override {
    const auto file = with_code(File::create(path, Access::owner));
    HEARTH_TRY(file);
    if (!parts.empty() && parts.back().size() >= kSmallestUncached) file->bypass_page_cache();
    uint64_t offset = 0;
    for (const ByteSpan part : parts) {
      HEARTH_TRY(with_code(file->write(offset, part)));
      offset += part.size();
    }
    return {};
  }

  Io<> append(const Path& path, ByteSpan bytes) override {
    const auto file = with_code(File::open_to_write(path));
    HEARTH_TRY(file);
    if (bytes.size() >= kSmallestUncached) file->bypass_page_cache();
    return with_code(file->size().and_then([&](uint64_t size) { return file->write(size, bytes); }));
  }

  Io<> sync(const Path& path) override { return with_code(File::open(path).and_then(&File::sync)); }

  Io<> sync_all(std::span<const Path> files) override {
#ifdef __APPLE__
    for (const Path& file : files) HEARTH_TRY(with_code(File::open(file).and_then(&File::send_to_drive)));
    return sync(files.back());
#else
    return with_code(File::open(files.back()).and_then(&File::sync_volume));
#endif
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
    auto file = with_code(File::try_lock(path, Access::owner));
    HEARTH_TRY(file);
    return std::make_shared<File>(std::move(*file));
  }

  bool still_locks(const FileLock& lock, const Path& /*path*/) override {
    return static_cast<const File*>(lock.get())->still_named();
  }
};

}  // namespace

FileSystem& posix_file_system() {
  static PosixFileSystem instance;
  return instance;
}

Io<> publish(FileSystem& disk, const Path& partial, const Path& path) {
  HEARTH_TRY(disk.sync(partial));
  return disk.rename(partial, path);
}

Result<> publish(const File& partial, const Path& path) {
  return publish(posix_file_system(), partial.path(), path).map_error([&](std::error_code code) {
    return Error{fmt::format("cannot write {}: {}", path.string(), code.message()), code};
  });
}

Result<> replace_file(const Path& path, std::string_view text, Access access) {
  const auto partial = File::open_locked(path.string() + ".partial", access);
  HEARTH_TRY(partial);
  const auto written =
      partial->resize(0).and_then([&] { return partial->write(0, std::as_bytes(std::span(text))); }).and_then([&] {
        return publish(*partial, path);
      });
  if (!written) partial->remove();
  HEARTH_TRY(written);
  return File::open(path.has_parent_path() ? path.parent_path() : ".").and_then(&File::sync);
}

}  // namespace hearth::io
