#include "store/sealed_file_system.h"

#include <algorithm>

#include "store/file_format.h"

namespace hearth::store {
namespace {

using io::Io;
using io::kChunkBytes;
using io::kSealedChunkBytes;
using io::Path;

constexpr size_t kChunksWrittenAtOnce = 32;

// What a file's contents are bound to, which stays when it is renamed. Empty for a file that is not the store's.
std::string bound_name(const Path& path) {
  const auto name = Name::parse_with_suffix(path.filename().string());
  return name ? name->file_name() : "";
}

void copy_from_parts(std::span<const ByteSpan> parts, uint64_t offset, std::span<std::byte> out) {
  for (const ByteSpan part : parts) {
    const size_t skipped = std::min<uint64_t>(offset, part.size());
    const ByteSpan taken = part.subspan(skipped, std::min(out.size(), part.size() - skipped));
    std::ranges::copy(taken, out.begin());
    out = out.subspan(taken.size());
    offset -= skipped;
  }
}

class SealedFileSystem final : public io::FileSystem {
 public:
  SealedFileSystem(io::FileSystem& disk, std::shared_ptr<const io::Seal> seal) : disk_(disk), seal_(std::move(seal)) {}

  Io<std::vector<io::FileInfo>> list(const Path& folder) override {
    const auto files = disk_.list(folder);
    HEARTH_TRY(files);
    std::vector<io::FileInfo> revealed;
    for (const io::FileInfo& file : *files) {
      if (auto name = seal_->reveal(file.name)) revealed.push_back({*name, io::plain_size(file.size), file.modified});
    }
    return revealed;
  }

  Io<std::vector<std::string>> list_names(const Path& folder) override {
    const auto names = disk_.list_names(folder);
    HEARTH_TRY(names);
    std::vector<std::string> revealed;
    for (const std::string& hidden : *names) {
      if (auto name = seal_->reveal(hidden)) revealed.push_back(std::move(*name));
    }
    return revealed;
  }

  Io<size_t> read(const Path& path, uint64_t offset, std::span<std::byte> out) override {
    const Path file = hidden(path);
    std::array<std::byte, io::kSaltBytes> salt{};
    HEARTH_TRY(disk_.read(file, 0, salt));
    const io::ChunkCipher cipher(*seal_, bound_name(path), salt);
    Buffer scratch(kSealedChunkBytes);
    std::span<std::byte> unread;
    size_t filled = 0;
    for (bool more = true; more && filled < out.size();) {
      const uint64_t chunk = (offset + filled) / kChunkBytes;
      const size_t skipped = (offset + filled) % kChunkBytes;
      if (unread.empty()) {
        // One large read keeps the disk busiest, so the sealed chunks go into `out` as far as they fit. What is opened
        // is shorter, and never overtakes them.
        const size_t fitting = (out.size() - filled) / kSealedChunkBytes * kSealedChunkBytes;
        unread = fitting > 0 ? out.subspan(filled, fitting) : scratch.span();
        const auto got = disk_.read(file, io::kSaltBytes + chunk * kSealedChunkBytes, unread);
        HEARTH_TRY(got);
        unread = unread.first(*got);
      }
      const std::span sealed = scratch.span().first(std::min(unread.size(), kSealedChunkBytes));
      std::memmove(sealed.data(), unread.data(), sealed.size());
      unread = unread.subspan(sealed.size());
      if (sealed.size() < io::kTagBytes) return tl::unexpected(std::make_error_code(kAltered));
      const size_t size = sealed.size() - io::kTagBytes;
      const size_t count = std::min(size - std::min(size, skipped), out.size() - filled);
      // A chunk that is wanted whole goes straight to its place.
      const std::span plain = count == size ? out.subspan(filled, size) : sealed.first(size);
      if (!cipher.open(chunk, sealed, plain)) return tl::unexpected(std::make_error_code(kAltered));
      if (count > 0 && count < size) std::memcpy(&out[filled], &plain[skipped], count);
      filled += count;
      more = size == kChunkBytes;
    }
    return filled;
  }

  Io<> write(const Path& path, std::span<const ByteSpan> parts) override {
    const std::string name = bound_name(path);
    if (name.empty()) return disk_.write(path, parts);
    uint64_t bytes = 0;
    for (const ByteSpan part : parts) bytes += part.size();
    io::Sealer sealer(*seal_, name, bytes, [&](uint64_t offset, std::span<std::byte> out) {
      copy_from_parts(parts, offset, out);
      return true;
    });
    const Path file = hidden(path);
    const uint64_t size = io::sealed_size(bytes);
    Buffer buffer(std::min<uint64_t>(size, kChunksWrittenAtOnce * kChunkBytes));
    for (uint64_t offset = 0; offset < size; offset += buffer.size()) {
      const std::span piece = buffer.span().first(std::min<uint64_t>(buffer.size(), size - offset));
      sealer.read(offset, piece);
      const ByteSpan sealed = piece;
      HEARTH_TRY(offset == 0 ? disk_.write(file, {&sealed, 1}) : disk_.append(file, sealed));
    }
    return {};
  }

  // A sealed file's last chunk cannot be written twice.
  Io<> append(const Path& /*path*/, ByteSpan /*bytes*/) override {
    return tl::unexpected(std::make_error_code(std::errc::operation_not_supported));
  }

  Io<> sync_all(std::span<const Path> files) override {
    std::vector<Path> paths(files.size());
    std::ranges::transform(files, paths.begin(), [&](const Path& file) { return hidden(file); });
    return disk_.sync_all(paths);
  }

  Io<> sync(const Path& path) override { return disk_.sync(hidden(path)); }
  Io<> rename(const Path& from, const Path& to) override { return disk_.rename(hidden(from), hidden(to)); }
  Io<> remove(const Path& path) override { return disk_.remove(hidden(path)); }
  Io<> set_modified(const Path& path, UnixTime time) override { return disk_.set_modified(hidden(path), time); }
  Io<> make_folder(const Path& path) override { return disk_.make_folder(path); }
  Io<uint64_t> free_bytes(const Path& folder) override { return disk_.free_bytes(folder); }
  Io<io::FileLock> lock(const Path& path) override { return disk_.lock(path); }
  bool still_locks(const io::FileLock& lock, const Path& path) override { return disk_.still_locks(lock, path); }

 private:
  Path hidden(const Path& path) const {
    if (bound_name(path).empty()) return path;
    return path.parent_path() / (seal_->hide(path.filename().string()) + seal_->suffix());
  }

  io::FileSystem& disk_;
  const std::shared_ptr<const io::Seal> seal_;
};

}  // namespace

std::unique_ptr<io::FileSystem> seal_file_system(io::FileSystem& disk, std::shared_ptr<const io::Seal> seal) {
  return std::make_unique<SealedFileSystem>(disk, std::move(seal));
}

}  // namespace hearth::store
