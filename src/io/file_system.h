// The interface through which the store reaches the disk, so that tests can fail any call or cut the power, and the one
// way in which Hearth replaces a file. Safe from any thread.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <system_error>
#include <vector>

#include "base/clock.h"
#include "io/file.h"

namespace hearth::io {

template <class T = void>
using Io = Result<T, std::error_code>;

inline bool is_missing(std::error_code error) { return error == std::errc::no_such_file_or_directory; }

struct FileInfo {
  std::string name;
  uint64_t size = 0;
  UnixTime modified = 0;
};

// Held until the last copy goes, or the process ends.
using FileLock = std::shared_ptr<void>;

// What it creates is private to the owner. Nothing is durable before sync().
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  virtual Io<> make_folder(const Path& path) = 0;
  // Regular files only.
  virtual Io<std::vector<FileInfo>> list(const Path& folder) = 0;
  // The names alone, which is much quicker.
  virtual Io<std::vector<std::string>> list_names(const Path& folder) = 0;
  // Returns less than out.size() only at the end of the file.
  virtual Io<size_t> read(const Path& path, uint64_t offset, std::span<std::byte> out) = 0;
  // Creates or replaces a file with the parts, one after another.
  virtual Io<> write(const Path& path, std::span<const ByteSpan> parts) = 0;
  // Adds to the end of a file that write() has made.
  virtual Io<> append(const Path& path, ByteSpan bytes) = 0;
  // Makes a file's bytes durable, or a folder's names.
  virtual Io<> sync(const Path& path) = 0;
  // Makes the bytes of many files in one folder durable, with one flush of the drive.
  virtual Io<> sync_all(std::span<const Path> files) = 0;
  virtual Io<> rename(const Path& from, const Path& to) = 0;
  virtual Io<> remove(const Path& path) = 0;
  virtual Io<> set_modified(const Path& path, UnixTime time) = 0;
  virtual Io<uint64_t> free_bytes(const Path& folder) = 0;
  // Fails with operation_would_block while another holds it.
  virtual Io<FileLock> lock(const Path& path) = 0;
  // False once the lock's file has been deleted, after which the lock keeps nobody out.
  virtual bool still_locks(const FileLock& lock, const Path& path) = 0;
};

FileSystem& posix_file_system();

// Gives a file that has been written in full its name. It syncs first, so that `path` never names a part of the file.
// The name itself is durable once the folder has been synced.
Io<> publish(FileSystem& disk, const Path& partial, const Path& path);
// The same on the real disk.
Result<> publish(const File& partial, const Path& path);
// Writes `text` to a partial file beside `path`, publishes it and syncs the folder. Writers of one path take turns.
Result<> replace_file(const Path& path, std::string_view text, Access access = Access::usual);

}  // namespace hearth::io
