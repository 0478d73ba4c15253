// The frame around every stored file: a header, a small label, then the payload. See docs/design/store-format.md. Safe
// from any thread.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/hash.h"

namespace hearth::store {

inline constexpr size_t kHeaderBytes = 72;

// What follows the name of a file that is not yet durable, and of one that was found damaged.
inline constexpr std::string_view kPartial = ".partial";
inline constexpr std::string_view kSetAside = ".damaged";

enum class Kind { segment, snapshot, journal, weights };

// The version in which files of a kind are written. Earlier ones are read too, and later ones are left alone.
constexpr uint32_t version_of(Kind kind) { return kind == Kind::journal ? 2 : 1; }

struct Name {
  Kind kind = Kind::segment;
  Hash id;

  auto operator<=>(const Name&) const = default;
  std::string file_name() const;
  static std::optional<Name> parse(std::string_view file_name);
  // The same for a file that may be partial or set aside.
  static std::optional<Name> parse_with_suffix(std::string_view file_name);
};

struct Header {
  uint32_t version = 0;
  uint32_t label_bytes = 0;
  uint64_t payload_bytes = 0;
  Hash payload_hash;

  uint64_t payload_offset() const { return kHeaderBytes + label_bytes; }
};

// All that comes before the payload.
Bytes encode_front(const Name& name, uint32_t version, ByteSpan label, ByteSpan payload);

// Reads the fields of a header without trusting them.
std::optional<Header> peek_header(ByteSpan front);

// Whether `front`, a header and its label, is undamaged and belongs to the file `name`.
bool front_is_sound(const Name& name, ByteSpan front);

// What a file counts against the budget: whole blocks.
uint64_t disk_bytes(uint64_t file_size);

}  // namespace hearth::store
