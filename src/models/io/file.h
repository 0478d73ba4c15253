#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace hearth::models {

// An open file. Reads and writes name their offset, so threads may share one.
class File {
 public:
  static Result<File> open(const std::filesystem::path& path);
  // Opens for reading and writing, creating the file and its folders if need be, and waits until no other
  // process has it locked. The holder may rename or remove it: whoever waits then gets a new file.
  static Result<File> open_locked(const std::filesystem::path& path);

  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  Result<uint64_t> size() const;
  // Fails unless all of `into` could be filled.
  Result<> read(uint64_t offset, std::span<std::byte> into) const;
  Result<> write(uint64_t offset, std::span<const std::byte> bytes) const;
  Result<> resize(uint64_t size) const;
  // Syncs first, so that `to` never names a part of the file.
  Result<> publish(const std::filesystem::path& to) const;
  void remove() const;

 private:
  File(std::filesystem::path path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

  std::filesystem::path path_;
  int descriptor_;
};

Result<std::string> read_text(const std::filesystem::path& path);
// Replaces the file atomically.
Result<> write_text(const std::filesystem::path& path, std::string_view text);

// Follows symbolic links. What cannot be examined is not a file.
bool is_file(const std::filesystem::path& path);
uint64_t size_or_zero(const std::filesystem::path& path);

// The files in a folder and in its subfolders, two levels down, by their relative paths.
std::vector<std::string> list_files(const std::filesystem::path& folder);

// Neither path need exist yet.
bool on_same_disk(const std::filesystem::path& one, const std::filesystem::path& other);

// Fails if the disk that holds `path`, which need not exist yet, has less than `bytes` free.
Result<> require_space(const std::filesystem::path& path, uint64_t bytes);

}  // namespace hearth::models
