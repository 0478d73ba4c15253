// An open file: Hearth's one layer over POSIX's reads, writes, locks and syncs. Reads and writes name their offset, so
// threads may share a File. An error names the file, and has the system's code.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/result.h"

namespace hearth::io {

using Path = std::filesystem::path;

// Who may read a file that is created.
enum class Access {
  usual,  // as the umask says
  owner,  // and a symbolic link in its place is refused
};

class File {
 public:
  static Result<File> open(const Path& path);
  static Result<File> open_to_write(const Path& path);
  // Creates the file, or empties it.
  static Result<File> create(const Path& path, Access access);
  // Opens for reading and writing, creating the file if need be. Fails with operation_would_block if it is locked.
  static Result<File> try_lock(const Path& path, Access access);
  // The same, but it creates the folders too, and waits for the lock. The holder may rename or remove the file: whoever
  // waits then gets a new one.
  static Result<File> open_locked(const Path& path, Access access = Access::usual);

  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  const Path& path() const { return path_; }
  // Whether its path is still this file. A lock on one that has been removed keeps nobody out.
  bool still_named() const;
  Result<uint64_t> size() const;
  // Returns less than into.size() only at the end of the file.
  Result<size_t> read_some(uint64_t offset, std::span<std::byte> into) const;
  // Fails unless all of `into` could be filled.
  Result<> read(uint64_t offset, std::span<std::byte> into) const;
  Result<> write(uint64_t offset, ByteSpan bytes) const;
  Result<> resize(uint64_t size) const;
  // Makes a file's bytes durable, or a folder's names.
  Result<> sync() const;
#ifdef __APPLE__
  // Leaves the bytes in the drive's cache, all of which the next sync() of any file flushes.
  Result<> send_to_drive() const;
#else
  // Syncs every file of its volume.
  Result<> sync_volume() const;
#endif
  void remove() const;

  // On macOS, later reads and writes pass by the page cache, whose pages can push a model's weights out of memory.
  // Linux is left alone, where the page cache makes a restore faster.
  void bypass_page_cache() const;
  // So that the next read of the first `size` bytes comes from the disk.
  void drop_from_page_cache(size_t size) const;

 private:
  File(Path path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}
  static Result<File> open_with(const Path& path, int flags, Access access);
  static Result<File> lock(const Path& path, Access access, bool wait);

  Path path_;
  int descriptor_;
};

Result<std::string> read_text(const Path& path);

}  // namespace hearth::io
