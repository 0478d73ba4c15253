// The encryption of --cache-key-file, for files and for a bucket's objects. docs/design/store-format.md has the format.
// A Seal is safe from any thread, and each of the other classes is for one.
#pragma once

#include <array>
#include <functional>
#include <optional>

#include "io/file.h"

namespace hearth::io {

// Sealed bytes are a salt, and then chunks that each end with a tag. The last chunk is the only short one.
inline constexpr size_t kSaltBytes = 32;
inline constexpr size_t kChunkBytes = size_t{64} << 10;
inline constexpr size_t kTagBytes = 32;
inline constexpr size_t kSealedChunkBytes = kChunkBytes + kTagBytes;

uint64_t sealed_size(uint64_t plain_bytes);
uint64_t plain_size(uint64_t sealed_bytes);

class Seal {
 public:
  using Key = std::array<unsigned char, 32>;

  // The file has 64 hex digits. No error quotes them.
  static Result<std::shared_ptr<const Seal>> read(const Path& file);
  explicit Seal(const Key& key);

  // What ends each name under this key, and under no other.
  const std::string& suffix() const { return suffix_; }
  // Whether it ends as a name does under any key.
  static bool is_sealed(std::string_view name);
  // Encrypts the id of 32 hex digits with which each part of a path may begin. It adds no suffix.
  std::string hide(std::string_view path) const { return with_ids(path, true); }
  // The path that a whole name hides. Nothing if it lacks this key's suffix.
  std::optional<std::string> reveal(std::string_view name) const;

 private:
  friend class ChunkCipher;
  std::string with_ids(std::string_view path, bool encrypt) const;

  Key contents_key_;
  Key names_key_;
  std::string suffix_;
};

// AEGIS-256 for the chunks of one file, under a key that its salt and its name give.
class ChunkCipher {
 public:
  ChunkCipher(const Seal& seal, std::string_view name, ByteSpan salt);

  // `sealed` is longer than `plain` by a tag, and may begin at the same address. open() is false if anything was
  // altered.
  void seal(uint64_t index, ByteSpan plain, std::span<std::byte> sealed) const;
  bool open(uint64_t index, ByteSpan sealed, std::span<std::byte> plain) const;

 private:
  Seal::Key key_;
};

// Gives the sealed form of some bytes, piece by piece.
class Sealer {
 public:
  using Source = std::function<bool(uint64_t offset, std::span<std::byte> out)>;

  // The seal must outlive it.
  Sealer(const Seal& seal, std::string name, uint64_t plain_bytes, Source source)
      : seal_(seal), name_(std::move(name)), plain_bytes_(plain_bytes), source_(std::move(source)) {}

  // Each read follows the last, or starts again from zero. False if the source fails.
  bool read(uint64_t offset, std::span<std::byte> out);

 private:
  const Seal& seal_;
  const std::string name_;
  const uint64_t plain_bytes_;
  const Source source_;
  std::optional<ChunkCipher> cipher_;
  uint64_t next_chunk_ = 0;
  Bytes ready_;
  size_t given_ = 0;  // of ready_
};

// Takes sealed bytes as they arrive, and passes each chunk on once it has been checked.
class Unsealer {
 public:
  using Sink = std::function<bool(uint64_t offset, ByteSpan bytes)>;

  // The seal must outlive it.
  Unsealer(const Seal& seal, std::string name, Sink sink)
      : seal_(seal), name_(std::move(name)), sink_(std::move(sink)) {}

  // Each call follows the last, or starts again from zero. These two are false if the sink is, or if altered().
  bool take(uint64_t offset, ByteSpan bytes);
  bool finish() { return pass_on(); }
  bool altered() const { return altered_; }

 private:
  bool pass_on();

  const Seal& seal_;
  const std::string name_;
  const Sink sink_;
  std::optional<ChunkCipher> cipher_;
  uint64_t next_chunk_ = 0;
  Bytes pending_ = Bytes(kSealedChunkBytes);
  size_t filled_ = 0;
  bool altered_ = false;
};

}  // namespace hearth::io
